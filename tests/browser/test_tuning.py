"""What the log's own prefetches change in the estimate and the rules, and what a forger cannot."""

import json
from datetime import timedelta
from urllib.parse import quote

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forefetch
from benchmarks.nights import simulate
from benchmarks.simulated.people import POPULATIONS
from forefetch.browser.published import HOVER_PATH
from forefetch.browser.rules.documents import publish
from forefetch.mining import clicks, prefetch_rows
from forefetch.mining.address_sketch import without_floods
from forefetch.traffic.clients.forwarded import address_keys
from tests.sites import BROWSER, PHONE, crawled, plan_of, request, table, visits
from tests.support import run_cli
from tests.training.models import DAY, counted

FORK = {"/": {"/a": 0.62, "/b": 0.15, "/c": 0.1}}
PAGE_SECONDS, RTT = 1.0, 200


def prefetch(row, tier, seconds_before=1):
    time = row["time"] - timedelta(seconds=seconds_before)
    return row | {"time": time, "purpose": "prefetch", "tags": f'"forefetch-{tier}"'}


def beacon(row, ttfb, rtt=RTT):
    url = f"/.forefetch/used?url={quote(row['url'], '')}&ttfb={ttfb}&rtt={rtt}"
    return row | {"url": url, "status": 204, "referrer": "https://shop.example" + row["url"]}


def browsed(people=range(1000), tier="moderate", ttfb=300, strays=1, script=True, agent=None, links=FORK):
    """Each click is served by `tier`, after so many hovers over a link that nobody clicks."""
    rows = []
    for row in visits(links, people):
        row |= {"duration": PAGE_SECONDS} | ({"agent": agent} if agent else {})
        if not row["referrer"]:
            rows += [row, row | {"url": HOVER_PATH, "referrer": "https://shop.example/"}]
            continue
        rows += [prefetch(row | {"url": f"/stray-{n}"}, tier, 2) for n in range(strays)]
        seen = beacon(row, ttfb)
        rows += [prefetch(row, tier), seen if script else seen | {"url": "/logo.png", "status": 200}]
    return rows


def is_of_a(row):
    return row["url"] == "/a" or "url=%2Fa&" in row["url"]


def basis(plan, device, tier):
    return next(one for one in plan.estimate.basis if (one.device, one.tier) == (device, tier))


@pytest.mark.parametrize(("device", "agent"), [("pointer", None), ("touch", PHONE)])
@pytest.mark.parametrize(("ttfb", "strays"), [(60, 3), (1150, 1)])
def test_the_estimate_takes_the_measured_saving_and_cost(device, agent, ttfb, strays):
    estimate = (plan := plan_of(browsed(ttfb=ttfb, strays=strays, agent=agent))).estimate
    plain = estimate.choice("hover")
    assert plain.wait_ms + plain.saved_ms == pytest.approx(1000 * PAGE_SECONDS + RTT, abs=5)
    assert plain.wait_ms == pytest.approx(ttfb, abs=15)
    assert plain.extra_requests == pytest.approx(strays * estimate.clicks / estimate.views, rel=0.03)
    assert (basis(plan, device, "moderate").cost, basis(plan, device, "moderate").saving) == ("measured",) * 2
    assert {one.cost for one in estimate.basis if (one.device, one.tier) != (device, "moderate")} == {
        "assumed"
    }
    assert "measured: moderate (" in estimate.measured[0]
    assert ("463 ms" in " ".join(estimate.assumptions)) == (device == "touch")


def test_immediate_rules_go_where_the_hover_already_saves_the_wait():
    assert plan_of(browsed(ttfb=1000)).next_pages("pointer")
    assert not plan_of(browsed(ttfb=20)).next_pages("pointer")


def test_a_round_trip_that_one_address_reports_is_not_taken():
    rows = [row | {"url": row["url"].partition("&rtt=")[0]} for row in browsed()]
    forged = [row | {"client": "198.51.100.7"} for row in browsed(range(1000, 1020))]
    forged = [row | {"url": row["url"].replace(f"rtt={RTT}", "rtt=60000")} for row in forged]
    assert plan_of(rows + forged).estimate.choice("nothing").wait_ms == pytest.approx(1050)


@pytest.mark.parametrize("change", [{"status": 429}, {"duration": float("nan")}, {"duration": -1e6}])
def test_refused_prefetches_and_impossible_times_change_nothing(change):
    rows = browsed()
    odd = [row | change for row in browsed(range(1000, 1000 + (500 if "status" in change else 9)))]
    odd = [row for row in odd if "status" not in change or row.get("tags")]
    plain, swayed = (plan_of(log).estimate.choice("hover") for log in (rows, rows + odd))
    assert (swayed.saved_ms, swayed.extra_requests) == pytest.approx(
        (plain.saved_ms, plain.extra_requests), rel=0.02
    )


def test_early_fetches_count_although_nothing_tells_who_is_signed_in():
    members = [request(100 * n + 50, n, "/logout", "/", 302) for n in range(0, 1000, 20)]
    plan = plan_of(browsed(ttfb=900) + members)
    assert (plan.members.told_by, plan.estimate.if_told) == ("nothing", None)
    assert plan.estimate.choice("hover").extra_requests > 0.4


def test_a_busy_site_keeps_each_tiers_latest_prefetches_and_the_same_estimate(monkeypatch):
    strays = [row for row in browsed(range(3000), strays=3) if not is_of_a(row)]
    at_once = [row for row in browsed(range(3000), "immediate", 5, 0) if is_of_a(row)]
    whole = plan_of(strays + at_once).estimate
    monkeypatch.setattr(prefetch_rows, "_LATEST_PER_GROUP", 12)
    cut = plan_of(strays + at_once).estimate
    assert cut.basis[2].fetched <= 12 * 256 < whole.basis[2].fetched / 2
    assert cut.choice("hover").extra_requests == pytest.approx(whole.choice("hover").extra_requests, rel=0.15)


def with_a_at_once(people=range(1000), **options):
    """Each landing fetches /a, which is then there at once. Other clicks are served by a hover."""
    rows = [row for row in browsed(people, ttfb=1000, strays=0, **options) if row["url"] != "/a"]
    rows = [row | {"url": row["url"].replace("ttfb=1000", "ttfb=5")} if is_of_a(row) else row for row in rows]
    landings = [
        row | {"url": "/a", "referrer": "https://shop.example/"} for row in rows if not row["referrer"]
    ]
    return rows + [prefetch(row, "immediate", -1) for row in landings]


def test_immediate_rules_cost_what_they_were_measured_to_waste():
    once = with_a_at_once()
    twice = once + [prefetch(row, "immediate", -1) for row in once[-1000::2]]
    wastes = [
        plan_of(log, max_extra=0.6).estimate.choice("forefetch").extra_requests for log in (once, twice)
    ]
    assert wastes[1] - wastes[0] == pytest.approx(500 / 1870, rel=0.2)


def test_the_deployed_mix_stays_where_another_saves_about_the_same():
    rows = with_a_at_once(range(3000), links={"/": {"/a": 0.9, "/c": 0.035}})
    untagged = [row | {"tags": None} for row in rows]
    urls = (plan_of(log, max_extra=3, budget=100).next_pages("pointer")["/"] for log in (rows, untagged))
    assert list(urls) == [["/a"], ["/a", "/c"]]


def test_a_flood_of_page_views_does_not_push_out_everyone_elses(monkeypatch):
    monkeypatch.setattr(clicks, "RECENT_VIEWS", 4000)
    flood = [request(100_000 + n, 0, "/b") | {"agent": f"{BROWSER}{n}"} for n in range(4100)]
    assert plan_of(browsed(ttfb=1000) + flood).next_pages() == {"/": ["/a"]}


def test_an_ipv6_network_is_one_address():
    same = ["2001:db8:1::1", "2001:DB8:1:0:a:b:c:d", "2001:db8:1:0::2"]
    others = ["2001:db8:1:1::1", "64:ff9b::c000:201", "64:ff9b::c000:202", "192.0.2.1", "::ffff:192.0.2.2"]
    assert len(set(address_keys(pl.Series(same + others)))) == 1 + len(others)


def test_without_the_script_nothing_counts_as_measured():
    estimate = plan_of(browsed(script=False)).estimate
    assert {one.cost for one in estimate.basis} == {"assumed"}
    assert "add the script" in " ".join(estimate.assumptions)
    unseen = [row for row in browsed(script=False) if row["url"] != "/logo.png"]
    assert {one.cost for one in plan_of(unseen).estimate.basis} == {"assumed"}
    added_later = plan_of(browsed(script=False) + browsed(range(1000, 1300)))
    assert basis(added_later, "pointer", "moderate").cost == "measured"


def test_where_everyone_gets_only_the_press_the_estimate_says_so():
    estimate = plan_of(browsed(tier="press", ttfb=1120, strays=0)).estimate
    assert estimate.choice("forefetch").saved_ms == pytest.approx(80, abs=5)


def test_visitors_who_get_only_the_press_are_counted():
    rows = browsed(range(0, 1000, 2), ttfb=200) + browsed(range(1, 1000, 2), "press", ttfb=1100, strays=0)
    assert plan_of(rows).estimate.choice("hover").wait_ms == pytest.approx(650, rel=0.06)


def test_a_rule_whose_prefetches_are_never_used_is_withdrawn():
    rows = browsed(ttfb=1000, strays=0)
    assert plan_of(rows).next_pages()["/"][0] == "/a"
    landings = [row for row in rows if not row["referrer"]]
    unusable = [
        prefetch(row | {"url": "/a", "referrer": "https://shop.example/"}, "immediate", -1)
        for row in landings
    ]
    plan = plan_of(rows + unusable)
    assert "/a" not in plan.tiers.next_pages["url"]


@pytest.mark.parametrize("address", ["198.51.100.7", "2001:db8:1:2::{:x}"])
@pytest.mark.parametrize("claims_use", [True, False])
def test_one_sender_moves_the_estimate_and_the_rules_little(address, claims_use):
    rows, forged = browsed(ttfb=900), []
    for n in range(3000):
        claim = request(33 * n, 0, "/c", "/") | {"client": address.format(n), "duration": PAGE_SECONDS}
        forged += [
            claim | {"url": "/", "referrer": None},
            prefetch(claim, ("moderate", "immediate")[n % 2], -1),
        ]
        forged += [beacon(prefetch(claim, "", -5), 0, 50_000) | {"purpose": None, "tags": None}] * claims_use
    honest, swayed = plan_of(rows), plan_of(rows + forged)
    assert swayed.next_pages() == honest.next_pages() != {}
    assert basis(swayed, "pointer", "immediate").cost == "assumed"
    for name in ("saved_ms", "extra_requests"):
        figures = (getattr(plan.estimate.choice("forefetch"), name) for plan in (swayed, honest))
        assert next(figures) == pytest.approx(next(figures), rel=0.08)


@pytest.mark.parametrize(
    ("url", "status"), [("/logout", 200), ("/unlisted-plan", 200), ("/staff-rota", 403), ("/made-up", None)]
)
def test_no_beacon_puts_a_url_in_the_rules(url, status):
    rows = crawled(browsed(ttfb=1000, strays=0) + visits(FORK, range(1000, 1100)))
    for person in range(1000):
        claim = request(100 * person + 5, person, url, "/", status)
        rows += [prefetch(claim, "immediate")] * bool(status) + [beacon(claim, 0)]
    plan = plan_of(rows, public=False, budget=30, max_extra=3)
    assert "/a" in plan.next_pages()["/"]
    assert url not in [*plan.tiers.next_pages["url"], *plan.hover]
    assert url[1:] not in publish(plan).to_json() or url == "/logout"  # which rules name to exclude it


def test_the_counts_merge_survive_a_file_and_lapse(tmp_path):
    log = table(browsed(range(600), "immediate", strays=2))
    whole, cut = counted(log).model.clicks, log.select(pl.col("url").is_in(["/"]).arg_true().get(300)).item()
    (model := counted(log[cut:], counted(log[:cut]).model).model).save(tmp_path / "model.ff")
    assert whole.prefetches.height == log["tags"].count()
    for name in ("prefetches", "yields"):
        assert_frame_equal(getattr(forefetch.load(tmp_path / "model.ff").clicks, name), getattr(whole, name))
    done = run_cli("export", tmp_path / "model.ff", "--to", "python", "--out", tmp_path, "--public", "--json")
    assert {"device": "pointer", "tier": "immediate", "cost": "measured"}.items() <= json.loads(done.stdout)[
        "estimate"
    ]["basis"][0].items()
    for day in (1, 2, 3):
        later = table([row | {"time": row["time"] + timedelta(seconds=day * DAY)} for row in visits(FORK)])
        model = counted(later, model, prune=True, max_age="2d").model
    assert model.clicks.prefetches.height == model.clicks.yields.height == 0


def test_three_nights_bring_the_estimate_to_the_truth_and_keep_the_cap():
    first, *_, last = nights = list(simulate(POPULATIONS["many-strays"], 3, visits=2000, sample=8000))
    assert first.plan.estimate.choice("forefetch").extra_requests < first.ours.extra_requests / 2
    estimate = last.plan.estimate.choice("forefetch")
    assert (estimate.saved_ms, estimate.extra_requests) == pytest.approx(last.ours[:2], rel=0.15)
    assert last.ours.saved_ms > last.plain.saved_ms
    assert max(night.beyond_plain.max() for night in nights) <= 0.3


def test_a_flood_is_thinned_on_a_device_that_few_visitors_have():
    groups = [*range(200), *[7] * 5000]
    views = pl.DataFrame({"group": groups, "phone": [n >= 200 for n in range(len(groups))]})
    assert without_floods(views).height <= 202
