"""A line counts once, whichever way it comes again."""

from random import Random

import polars as pl
import pytest

import forefetch
from tests.training.models import counted, line, saved, successes, updated


@pytest.fixture(scope="module")
def lines(lines):
    return lines[:6000]


@pytest.fixture(scope="module")
def once(lines, tmp_path_factory):
    return counted(saved(tmp_path_factory.mktemp("once") / "access.log", lines)).model


def total(model):
    return sum(successes(model).values())


@pytest.mark.parametrize(
    "part", [slice(40), slice(1000, 3000), slice(-1, None), slice(None, None, 7), slice(None, None, -1)]
)
def test_any_part_of_a_counted_log_adds_nothing(lines, once, tmp_path, part):
    run = counted(saved(tmp_path / "part.log", lines[part]), once)
    assert (run.parsed.requests, run.parsed.skipped) == (0, {"counted before": len(lines[part])})
    assert successes(run.model) == successes(once)


def test_a_file_and_its_frame_in_either_order(lines, once, tmp_path):
    path = saved(tmp_path / "access.log", lines)
    frame = forefetch.read(path)
    for logs in ([path, frame], [frame, path], [frame[:2500], path, frame.filter(pl.col("status") == 200)]):
        assert successes(updated(logs)) == successes(once)


@pytest.mark.parametrize("overlap", [1, 3, 50, 2000])
def test_cuts_that_overlap(lines, once, tmp_path, overlap):
    cuts = [saved(tmp_path / "1.log", lines[:3000]), saved(tmp_path / "2.log", lines[3000 - overlap :])]
    assert successes(updated(cuts)) == successes(updated(cuts[::-1])) == successes(once)


def test_another_servers_lines_count_alone_or_merged(lines, once, tmp_path):
    one, other = (saved(tmp_path / f"{n}.log", lines[n::2]) for n in range(2))
    assert total(updated([one, other])) == total(counted(one).model) + total(counted(other).model)
    assert successes(updated([one, saved(tmp_path / "merged.log", lines)])) == successes(once)


def test_past_the_limit_a_sample_speaks_for_the_rest(lines, once, tmp_path, monkeypatch):
    monkeypatch.setattr("forefetch.predict.fingerprints.MOST_KEPT", 1000)
    model = counted(saved(tmp_path / "1.log", lines[:5000])).model
    assert model.history.logged.requests.height < 1500
    assert successes(updated([saved(tmp_path / "2.log", lines[700:])], model)) == successes(once)
    others = saved(tmp_path / "others.log", (text.replace("198.1", "198.2", 1) for text in lines[:5000]))
    assert counted(others, model).parsed.requests > 4990


def behind_a_balancer(seed, fields, per_second):
    """One server's share of a busy site's requests, logged with the balancer's address."""
    random, lines = Random(seed), []
    for number in range(4000):
        url, visitor = f"/page/{int(random.paretovariate(0.7)) % 50}", random.randrange(250)
        agent = f' "-" "Mozilla/5.0 Firefox/{int(random.paretovariate(2))}"'
        rest = [agent, f' "198.51.100.{visitor}"'][:fields]
        lines.append(line(number // per_second, url, "10.0.0.1") + "".join(rest))
    return lines


@pytest.mark.parametrize("kept", [500_000, 1000], ids=["whole", "sampled"])
@pytest.mark.parametrize("per_second", [3, 40])
@pytest.mark.parametrize("fields", range(3), ids=["common", "combined", "forwarded"])
def test_two_servers_behind_a_balancer(tmp_path, monkeypatch, fields, per_second, kept):
    monkeypatch.setattr("forefetch.predict.fingerprints.MOST_KEPT", kept)
    one, other = (behind_a_balancer(seed, fields, per_second) for seed in range(2))
    model = counted(saved(tmp_path / "one.log", one)).model
    run = counted(saved(tmp_path / "other.log", other), model)
    assert run.parsed.requests == len(other)
    assert counted(saved(tmp_path / "cut.log", other[1000:3000]), run.model).parsed.requests == 0


def test_a_cut_that_overlaps_is_found_among_another_servers_lines(tmp_path):
    one, other = (behind_a_balancer(seed, 2, 3) for seed in range(2))
    model = updated([saved(tmp_path / "1.log", one[:2000]), saved(tmp_path / "other.log", other)])
    assert counted(saved(tmp_path / "2.log", one[1950:]), model).parsed.requests == 2000


def test_a_health_check_that_two_servers_get_counts_for_both(tmp_path):
    def log(server):
        checks = [line(second, "/health", "192.0.2.1") for second in range(0, 1000, 5)]
        people = [line(second, "/", f"198.51.{server}.{second // 50}") for second in range(0, 1000, 50)]
        return saved(tmp_path / f"{server}.log", sorted(checks + people, key=lambda text: text.split()[3]))

    assert counted(log(2), counted(log(1)).model).parsed.requests == 220
