from collections import Counter
from itertools import accumulate, combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forefetch
from forefetch.mining.count_table import TOP_K, TOTAL, CountTable, Rows
from tests.predict.visits import log_of, table

steps = st.tuples(st.sampled_from("abcde"), st.integers(0, 25))
timed_visits = st.lists(st.lists(steps, min_size=1, max_size=12), min_size=1, max_size=8)


def brute_force(visits, length, window, sets):
    """For each problem, the set of URLs inside the window at each cursor where it matched."""
    windows = {}
    for visit in visits:
        urls, times = [f"/{page}" for page, _ in visit], list(accumulate(gap for _, gap in visit))
        for cursor in range(len(urls) - 1):
            later = range(cursor + 1, len(urls))
            if isinstance(window, int):
                coming = {urls[at] for at in later[:window]}
            else:
                coming = {urls[at] for at in later if times[at] - times[cursor] <= int(window[:-1])}
            seen = urls[max(0, cursor + 1 - length) : cursor + 1]
            for size in range(1, len(seen) + 1):
                for problem in combinations(sorted(set(seen)), size) if sets else [tuple(seen[-size:])]:
                    windows.setdefault(problem, []).append(coming)
    return windows


@given(
    timed_visits,
    st.integers(1, 5),
    st.sampled_from([1, 2, 4, "0s", "20s"]),
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from([0, 0.25, 0.5]),
    st.integers(1, 3),
)
def test_the_miner_agrees_with_brute_force(visits, length, window, sets, support, confidence, solutions):
    log = table(
        (at, f"v{number}", f"/{page}")
        for number, visit in enumerate(visits)
        for (page, _), at in zip(visit, accumulate(gap for _, gap in visit), strict=True)
    )
    options = {"min_support": support, "min_confidence": confidence, "sets": sets, "solutions": solutions}
    found = forefetch.cases(log, length=f"1-{length}", window=window, keep_bots=True, **options)[:-1]
    listed = {}
    for problem, solution, count, _, share in found.iter_rows():
        listed.setdefault(tuple(problem), []).append((solution, count, share))
    for problem, windows in brute_force(visits, length, window, sets).items():
        counts = Counter(url for coming in windows for url in coming)
        passing = {url: n for url, n in counts.items() if n >= support and n / len(windows) >= confidence}
        cases = listed.pop(problem, [])
        named = [url for solution, _, _ in cases for url in solution]
        assert len(set(named)) == len(named)
        best = sorted(passing.values(), reverse=True)[: solutions if solutions > 1 else None]
        assert sorted((passing[url] for url in named), reverse=True) == best
        for solution, count, share in cases:
            assert count == sum(not coming.isdisjoint(solution) for coming in windows)
            assert share == pytest.approx(count / len(windows))
    assert not listed


@pytest.mark.parametrize("seed", range(5))
def test_counts_stay_exact_and_the_top_k_are_right_as_the_table_grows(seed):
    random = np.random.default_rng(seed)
    contexts = (random.zipf(1.2, 30_000) % 3000 + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    items = (random.zipf(1.1, 30_000) % 500).astype(np.int32)
    counts = CountTable()
    for added in (items, np.full_like(items, TOTAL)):
        counts.add_rows(Rows(contexts, added, np.ones(len(items))))
    expected = Counter(zip(contexts.tolist(), items.tolist(), strict=True))
    rows = zip(*(column.tolist() for column in counts.rows()), strict=True)
    assert {(context, item): count for context, item, count in rows if item != TOTAL} == expected
    for context in counts.counts.contexts[counts.counts.contexts["length"] == TOP_K]:
        top = counts.counts.top["count"][context["first"] :][:TOP_K]
        own = sorted((n for (key, _), n in expected.items() if key == context["key"]), reverse=True)
        assert top.tolist() == own[:TOP_K]


def test_support_as_a_share_and_the_default_case():
    found = forefetch.cases(log_of(["ab"] * 8 + ["ac"] * 2), min_support="20%")
    assert found.rows() == [(["/a"], ["/b"], 8, 0.4, 0.8), ([], ["/a"], 10, 0.5, 0.5)]


def test_a_rare_object_breaks_a_context_and_is_not_spliced_out():
    visits = [f"a{rare}b" for rare in "cdefghijklmn"]
    assert forefetch.cases(log_of(visits), min_support=2)["problem"].to_list() == [[]]


def test_crawler_length_visits_are_not_mined():
    pauses = accumulate(7 + (step * step) % 31 for step in range(300))
    crawl = [(at, "crawler", "/" + "xyz"[step % 3]) for step, at in enumerate(pauses)]
    log = table(crawl).vstack(log_of(["ab"] * 10))
    assert forefetch.cases(log, containing="/x").is_empty()
    assert not forefetch.cases(log, containing="/x", keep_bots=True).is_empty()


@pytest.mark.parametrize(
    "wrong",
    [
        {"length": "3-1"},
        {"length": 9},
        {"window": 0},
        {"window": "soon"},
        {"min_confidence": 10},
        {"solutions": 0},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(forefetch.UsageError):
        forefetch.cases(log_of(["ab"]), **wrong)


def test_too_many_possible_cases_are_refused(monkeypatch):
    monkeypatch.setattr("forefetch.mining.counter.MAX_CASES", 1000)
    with pytest.raises(forefetch.ForefetchError, match="shorter --length"):
        forefetch.cases(log_of([[str(page) for page in range(200)]]), sets=True, window=20, keep_bots=True)
