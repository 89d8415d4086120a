import pytest

import forefetch
from tests.experiment.beacon_logs import address, beacon, experiment, frame, hit, prefetch, shown

SAFARI = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 Version/26.2 Safari/605.1.15"


def against_plain(visitors, start=0, gain=200):
    """Both groups see two pages, and prefetch the second. The rules also waste a prefetch."""
    rows = []
    for n in range(visitors):
        client, second, is_plain = address(5000 + n), start + 300 * n, n % 5 == 0
        group, tier, ttfb = ("plain", "moderate", 300) if is_plain else ("rules", "eager", 300 - gain)
        rows += [hit(client, second, "/"), beacon(client, second + 1, group, 400 + n % 7, tier="none")]
        rows += prefetch(client, second + 2, "/about", tier) * (not is_plain)
        rows += prefetch(client, second + 3, "/news", tier, ttfb)
        rows.append(beacon(client, second + 5, group, ttfb, path="/news", prefetched=1, tier=tier))
    return rows


@pytest.fixture(scope="module")
def result():
    return forefetch.measure(frame(against_plain(100)))


def test_it_says_what_learning_added_and_at_what_cost(result, capsys, monkeypatch):
    assert (result.verdict, result.to_dict()["against"], result.notes) == ("faster", "plain", [])
    assert "100 ms sooner with the rules than with the plain hover rule" in result.sentence
    assert (result.control.pages_per_view, result.extra_requests) == (1, 0.5)
    assert result.tiers_by_group.select("group", "tier", "fetched", "used").rows() == [
        ("rules", "eager", 160, 80),
        ("plain", "moderate", 20, 20),
    ]
    text = shown(result, capsys, monkeypatch)
    assert "had none" not in text
    assert "without rules" not in text


@pytest.mark.parametrize(("visitors", "verdict"), [(20, "too-early"), (100, "no-difference")])
def test_the_other_verdicts_name_the_plain_rule(visitors, verdict):
    result = forefetch.measure(frame(against_plain(visitors, gain=0)))
    assert (result.verdict, "plain hover rule" in result.sentence) == (verdict, True)


@pytest.mark.parametrize(("before", "against", "visitors"), [(50, "plain", 200), (400, "nothing", 400)])
def test_of_two_experiments_the_larger_counts_with_the_rules_of_its_own_time(before, against, visitors):
    result = forefetch.measure(frame(experiment(1, before) + against_plain(200, start=200_000)))
    assert (result.against, result.control.visitors + result.rules.visitors) == (against, visitors)
    assert "another --against" in result.notes[-1]


@pytest.mark.parametrize("pause", [0, 400 * 86400])
def test_the_groups_prefetches_are_those_of_the_experiments_time(result, pause):
    earlier = [
        row for n in range(100) for row in prefetch(address(5000 + n), n - 500_000, "/old", "immediate")
    ]
    log = frame(earlier + against_plain(100)[:-30] + against_plain(100, start=pause)[-30:])
    assert forefetch.measure(log).tiers_by_group.equals(result.tiers_by_group)


def test_stray_beacons_of_the_other_kind_take_no_views_with_them(result):
    strays = [beacon("192.0.2.1", 1000 * n, "control", 1) for n in range(30)]
    assert forefetch.measure(frame(against_plain(100) + strays)).metrics.equals(result.metrics)


def test_other_browsers_take_no_part(result):
    others = [
        beacon(address(n), 300 * n, ("rules", "plain")[n % 2], 9000, agent=SAFARI, tier="none" * (n % 3 == 0))
        for n in range(60)
    ]
    both = forefetch.measure(frame(against_plain(100) + others))
    assert both.metrics.equals(result.metrics)
    assert both.notes == ["60 beacons came from browsers that cannot follow the rules, and were left out."]
    assert not forefetch.measure(frame(others[:1])).ran
