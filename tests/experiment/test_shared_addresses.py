import numpy as np
import pytest

import forefetch
from tests.experiment.beacon_logs import address, beacon, frame, hit, in_batches
from tests.sites import BROWSER


def browsers(count, client_of, agents=3, share=0.1, most_views=9, gain=0, leaving=0.3):
    """The rules save `gain` ms. `client_of` takes a browser's number, and a random one for each view."""
    random, rows = np.random.default_rng(count), []
    for n in range(count):
        group, agent = ("rules", "control")[random.random() < share], f"{BROWSER} {random.integers(agents)}"
        ttfb = round(random.lognormal(6, 0.6)) + gain * (group == "control")
        for view in range(min(random.geometric(leaving), most_views)):
            client = client_of(n, int(random.integers(10**6)))
            rows.append(beacon(client, 200 * n + view, group, ttfb, share=share, agent=agent))
    return rows


PROXIES = {
    "one address": (1000, lambda n, lot: "10.0.0.1", 1),
    "one address, many agents": (1000, lambda n, lot: "10.0.0.1", 300),
    "twelve addresses": (1000, lambda n, lot: address(n % 12), 3),
    "twelve in turn, every agent its own": (500, lambda n, lot: address(lot % 12), 10**6),
    "hundreds of edges": (1500, lambda n, lot: address(n % 300), 20),
    "more edges than browsers, in turn": (200, lambda n, lot: address(lot % 600), 20),
    "sixty edges, and some come directly": (600, lambda n, lot: address(lot % 60 if n % 4 else 99 + n), 3),
    "one address, and five come directly": (100, lambda n, lot: address(n if n < 6 else 0), 3),
    "Cloudflare": (200, lambda n, lot: f"172.68.{n}.1", 3),
}


@pytest.mark.parametrize("share", [0.1, 0.5])
@pytest.mark.parametrize("name", PROXIES)
def test_behind_a_proxy_it_says_what_to_log_and_nothing_false(name, share):
    result = forefetch.measure(frame(browsers(*PROXIES[name], share)))
    assert (result.verdict, result.more_views, result.groups_fit) == ("too-early", None, None)
    assert (result.shared_addresses, result.notes, result.metrics.height) == (True, [], 0)
    assert "cannot tell visitors apart" in result.sentence
    assert "X-Forwarded-For" in result.sentence


ORDINARY = {
    "an office of a third of the visitors": (400, lambda n, lot: address(n if n % 3 else 0), 1),
    "three offices": (600, lambda n, lot: address(n if n % 4 else n % 12), 3),
    "two alike in every household": (3000, lambda n, lot: address(n // 2 if n % 4 < 2 else 5000 + n), 1),
    "one address, every agent its own": (200, lambda n, lot: "127.0.0.1", 10**6),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_some_sharing_leaves_the_result(name):
    result = forefetch.measure(frame(browsers(*ORDINARY[name])))
    assert (result.shared_addresses, result.groups_fit, result.metrics.height) == (False, True, 3)


@pytest.mark.parametrize(
    "client_of",
    [
        lambda n, lot: address(n // 10 % 30 if n % 10 < 3 else 99 + n),
        lambda n, lot: address(n % 35 if n < 280 else n),
    ],
    ids=["a carrier", "private windows"],
)
def test_a_minority_of_mixed_addresses_leaves_the_verdict(client_of):
    rows = browsers(1000, client_of, agents=1, share=0.5, gain=300, leaving=0.8)
    assert forefetch.measure(frame(rows)).verdict == "faster"


def test_an_owner_who_tries_both_groups_is_no_proxy():
    rows = [beacon("192.0.2.1", n, ("rules", "control")[n % 2], 9) for n in range(10)]
    assert "too early" in forefetch.measure(frame(rows)).sentence


def test_where_proxies_have_nearly_all_the_beacons_it_does_not_say_to_wait():
    result = forefetch.measure(frame(browsers(1000, lambda n, lot: address(lot % 2 if n % 20 else n + 5))))
    assert (result.verdict, result.shared_addresses, result.more_views) == ("too-early", True, None)
    assert "X-Forwarded-For" in result.sentence


GAINING = browsers(200, lambda n, lot: address(n), share=0.5, gain=300)


@pytest.mark.parametrize(("addresses", "each"), [(1, 2000), (3, 100), (3, 1000)])
def test_a_few_addresses_in_both_groups_do_not_cancel_a_verdict(addresses, each):
    forged = [
        beacon(f"192.0.2.{n % addresses}", n, ("rules", "control")[n % 2], 500, share=0.5)
        for n in range(addresses * each)
    ]
    result = forefetch.measure(frame(GAINING + forged))
    assert result.verdict == "faster"
    alone = forefetch.measure(frame(GAINING)).metrics["difference"][0]
    assert result.metrics["difference"][0] == pytest.approx(alone, abs=15)


def test_visitors_who_change_groups_with_the_share_are_no_proxy():
    earlier = [beacon(address(n), -9000 + n, "rules", 400, share=0.1) for n in range(200) for _ in range(2)]
    assert forefetch.measure(frame(earlier + GAINING)).verdict == "faster"


@pytest.mark.parametrize("size", [500, 5000])
@pytest.mark.parametrize("earlier", ["pages", "beacons"])
def test_lines_from_before_the_header_was_logged_do_not_hide_it(earlier, size):
    old = [
        hit(edge, -n, f"/{n}") if earlier == "pages" else beacon(edge, -n, "rules", n, share=0.5)
        for n in range(1000)
        for edge in [f"172.68.1.{n % 100}"]
    ]
    new = [
        row | {"client": f"172.68.1.{n % 100}", "forwarded_for": row["client"]}
        for n, row in enumerate(GAINING)
    ]
    result = in_batches(frame(old + new), size)
    assert (result.verdict, result.control.visitors + result.rules.visitors) == ("faster", 200)


def test_one_client_that_sends_the_header_does_not_become_many():
    forged = [
        beacon("192.0.2.1", n, "rules", 9000, n, share=0.5) | {"forwarded_for": address(1000 + n)}
        for n in range(1000)
    ]
    assert in_batches(frame(GAINING + forged), 5000).verdict == "faster"


@pytest.mark.parametrize("size", [200, 5000])
@pytest.mark.parametrize("balanced", [True, False])
def test_a_late_client_with_false_lists_does_not_become_many(balanced, size):
    forged = [
        beacon("192.0.2.1", 10**6 + n, "rules", 9000, share=0.5) | {"forwarded_for": address(1000 + n)}
        for n in range(600)
    ]
    rows = GAINING + forged
    if balanced:
        lists = (", ".join(filter(None, [row.get("forwarded_for"), row["client"]])) for row in rows)
        rows = [
            row | {"client": "10.0.0.2", "forwarded_for": sent} for row, sent in zip(rows, lists, strict=True)
        ]
    assert in_batches(frame(rows), size).verdict == "faster"


def test_one_flood_on_a_small_site_is_no_proxy():
    flood = [beacon("192.0.2.1", n, "rules", 400, share=0.1) for n in range(400)]
    result = forefetch.measure(frame(browsers(40, lambda n, lot: address(n)) + flood))
    assert not result.shared_addresses
    assert result.more_views


@pytest.mark.parametrize(
    ("peer", "sent", "bypassing"),
    [
        ("203.0.113.5", "{}", {"client": "127.0.0.1"}),
        ("10.0.0.2", "{}, 192.0.2.{}, 10.0.0.1", {"forwarded_for": "198.51.100.7, 10.0.0.1"}),
    ],
)
def test_one_beacon_that_bypasses_a_proxy_does_not_hide_it(peer, sent, bypassing):
    rows = [
        row | {"client": peer, "forwarded_for": sent.format(row["client"], n % 12)}
        for n, row in enumerate(GAINING)
    ]
    assert forefetch.measure(frame([*rows, GAINING[0] | {"client": peer} | bypassing])).verdict == "faster"
