import numpy as np
import pytest

import forefetch
from tests.experiment.beacon_logs import address, beacon, frame
from tests.sites import BROWSER


def browsers(count, client_of, agents=3, share=0.1, most_views=9):
    """The rules have no effect. `client_of` takes a browser's number, and a random one for each view."""
    random, rows = np.random.default_rng(count), []
    for n in range(count):
        group, agent = ("rules", "control")[random.random() < share], f"{BROWSER} {random.integers(agents)}"
        ttfb = round(random.lognormal(6, 0.6))
        for view in range(min(random.geometric(0.3), most_views)):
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
    "a fifth of the visitors come directly": (1000, lambda n, lot: address(lot % 12 if n % 5 else 99 + n), 3),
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
    "an office of half the visitors": (400, lambda n, lot: address(n if n % 2 else 0), 1),
    "an office among visitors of one view": (400, lambda n, lot: address(n if n % 4 else 0), 1, 0.1, 1),
    "three offices": (600, lambda n, lot: address(n if n % 4 else n % 12), 3),
    "two alike in every household": (3000, lambda n, lot: address(n // 2 if n % 4 < 2 else 5000 + n), 1),
    "one address, every agent its own": (200, lambda n, lot: "127.0.0.1", 10**6),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_some_sharing_leaves_the_result(name):
    result = forefetch.measure(frame(browsers(*ORDINARY[name])))
    assert (result.shared_addresses, result.groups_fit, result.metrics.height) == (False, True, 3)


def test_an_owner_who_tries_both_groups_is_no_proxy():
    rows = [beacon("192.0.2.1", n, ("rules", "control")[n % 2], 9) for n in range(10)]
    assert "too early" in forefetch.measure(frame(rows)).sentence


def test_where_one_address_has_nearly_all_the_beacons_a_note_says_what_to_log():
    result = forefetch.measure(frame(browsers(1000, lambda n, lot: address(0 if n % 20 else n))))
    assert "X-Forwarded-For" in result.notes[-1]
