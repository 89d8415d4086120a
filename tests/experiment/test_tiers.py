from functools import cache

import polars as pl
import pytest

import forefetch
from forefetch.experiment import prefetches
from tests.experiment.beacon_logs import address, beacon, frame, hit, in_batches, prefetch, shown
from tests.sites import BROWSER, PHONE


@cache
def deployed(visitors=40):
    """Half hover, and use one prefetch of three. The others, on phones, get only the press."""
    rows = []
    for n in range(visitors):
        client, second, product = address(n), 100 * n, f"/product/{n + 100}"
        if n % 2:
            rows += [
                hit(client, second, "/", PHONE),
                *prefetch(client, second + 1, product, "press", 320, PHONE),
            ]
        else:
            rows += [hit(client, second, "/"), *prefetch(client, second + 1, "/about", "moderate")]
            rows += prefetch(client, second + 2, "/news", "press")
            rows += prefetch(client, second + 3, product, "moderate", 50)
    return rows


def counts(tiers):
    return tiers.drop("wait_ms", "saved_ms").rows()


COUNTS = [("moderate", "pointer", 40, 20), ("press", "pointer", 20, 0), ("press", "touch", 20, 20)]


def test_tiers_are_shown_without_an_experiment(capsys, monkeypatch):
    result = forefetch.measure(frame(deployed()))
    assert (result.verdict, result.notes, result.press_only) == ("no-experiment", [], 0.5)
    assert counts(result.tiers) == COUNTS
    assert [(row["wait_ms"], row["saved_ms"]) for row in result.to_dict()["tiers"]] == [
        (400, 350),
        (None, None),
        (400, 80),
    ]
    assert counts(result.tiers_by_route.filter(route="/product/:id")) == [
        ("/product/:id", "moderate", "pointer", 20, 20),
        ("/product/:id", "press", "touch", 20, 20),
    ]
    text = shown(result, capsys, monkeypatch)
    assert text.startswith("No experiment ran")
    assert "with any prefetch, 50% got only the press" in text
    assert "moderate pointer 40 20 50% 400 ms 350 ms" in " ".join(text.split())


def test_no_route_shows_a_secret_or_one_visitors_page():
    rows = [row for n in range(20) for row in prefetch(address(n), 0, "/for/ann@example.com", "eager")]
    rows += [
        row
        for n in range(10)
        for row in prefetch(address(0), 9, "/people/ann", "eager", agent=f"{BROWSER} {n}")
    ]
    result = forefetch.measure(frame(deployed() + rows))
    assert counts(result.tiers)[0] == ("eager", "pointer", 30, 0)
    assert set(result.tiers_by_route["route"]) == {"/about", "/news", "/product/:id"}


def test_without_the_script_uses_are_a_lower_bound():
    rows = []
    for n in range(20):
        rows += [hit(address(n), 60 * n, "/"), *prefetch(address(n), 60 * n + 1, "/news", "eager")]
        rows.append(hit(address(n), 60 * n, "/site.css") | {"referrer": "https://shop.example/"})
        rows += [hit(address(n), 60 * n + 9, "/about") | {"referrer": "https://shop.example/news"}] * (n % 2)
    result = forefetch.measure(frame(rows))
    assert result.tiers.rows() == [("eager", "pointer", 20, 10, None, None)]
    assert result.uses_from == "referrers"
    assert "lower bound" in result.notes[0]


def timed(tier):
    return [
        beacon(address(n), 100 * n + 9, ("rules", "control")[n % 5 == 0], 9, prefetched=int(n % 5 > 0), **how)
        for n in range(40)
        for how in [{"agent": (BROWSER, PHONE)[n % 2], "tier": tier if n % 5 else "none"}]
    ]


def test_the_logs_tags_overrule_the_beacons_tier():
    assert counts(forefetch.measure(frame(deployed() + timed("eager"))).tiers) == COUNTS


def test_without_tags_the_beacons_tell_what_was_used(capsys, monkeypatch):
    result = forefetch.measure(frame(timed("press") + timed("")[1:3]))
    assert counts(result.tiers) == [("press", "pointer", None, 16), ("press", "touch", None, 16)]
    text = shown(result, capsys, monkeypatch)
    assert "Log the Sec-Speculation-Tags" in text
    assert "leave out 2 prefetched views" in text
    assert "who used a prefetch, 100% got only the press" in text
    assert "of page views" not in text


def test_prefetches_without_tags_or_an_experiment_get_a_note():
    result = forefetch.measure(frame([row | {"tags": None} for row in deployed()]))
    assert result.tiers.is_empty()
    assert "Log the Sec-Speculation-Tags" in result.notes[0]


def test_a_use_is_found_in_the_batch_after_its_prefetch():
    assert counts(in_batches(frame(deployed()), 7).tiers) == COUNTS
    assert in_batches(frame(prefetch(address(0), 0, "/", "eager", 50)), 1).tiers["used"].to_list() == [1]


@pytest.mark.parametrize("tier", ["moderate", "press"])
@pytest.mark.parametrize("count", [90, 500])
def test_no_one_address_moves_the_figures(tier, count):
    forged = [
        row
        for n in range(count)
        for row in prefetch("192.0.2.9", n, "/buy/at/evil", tier, 59_000, f"{BROWSER} {n}")
    ]
    result = forefetch.measure(frame(deployed() + forged))
    assert result.tiers["saved_ms"].to_list() == [350, None, 80]
    assert (result.shared_addresses, result.press_only) == (False, pytest.approx(0.5, abs=0.02))
    assert set(result.tiers_by_route["route"]) == {"/about", "/news", "/product/:id"}
    assert (counts(result.tiers) == COUNTS) == (count == 500) == bool(result.notes)


def test_a_tester_on_one_address_sees_every_prefetch():
    rows = [row for n in range(150) for row in prefetch("127.0.0.1", 5 * n, f"/product/{n}", "eager", 50)]
    assert forefetch.measure(frame(rows)).tiers.rows() == [("eager", "pointer", 150, 150, 400, 350)]


def test_a_pages_many_assets_take_no_room_and_still_show_its_use(monkeypatch):
    monkeypatch.setattr(prefetches, "MOST_REQUESTS", 200)
    rows = []
    for n in range(20):
        rows.append(hit(address(n), 60 * n, "/"))
        rows.append(hit(address(n), 60 * n, "/site.css") | {"referrer": "https://shop.example/"})
        rows += prefetch(address(n), 60 * n + 1, "/news", "eager")
        rows += [
            hit(address(n), 60 * n + 5, f"/{asset}.css") | {"referrer": "https://shop.example/news"}
            for asset in range(50)
        ]
    assert counts(in_batches(frame(rows), 300).tiers) == [("eager", "pointer", 20, 20)]


def test_advice_names_only_what_the_log_lacks():
    def notes(rows, **changed):
        return " ".join(forefetch.measure(frame([row | changed for row in rows])).notes)

    unused = prefetch(address(0), 0, "/news", "eager")
    assert "Add the export's script" in notes(unused)
    assert notes([*unused, beacon(address(0), 1, "rules", 9)]) == ""
    assert notes(deployed(), agent="Googlebot/2.1") == ""
    assert "Log the Sec-Purpose" in notes(deployed(), purpose=None)


def test_a_large_log_is_sampled_or_cut(monkeypatch):
    monkeypatch.setattr(prefetches, "MOST_REQUESTS", 5000)
    sampled = in_batches(log := frame(deployed(2000)), 3000)
    assert sampled.tiers["fetched"].to_list() == pytest.approx([2000, 1000, 1000], rel=0.15)
    assert "one address in 2" in sampled.notes[0]
    cut = in_batches(log.with_columns(client=pl.lit("192.0.2.1")), 3000)
    assert cut.tiers["fetched"].sum() <= 2500
    assert "only the end" in cut.notes[-1]
    assert "cannot tell visitors apart" in cut.notes[0]
    assert cut.press_only is None
