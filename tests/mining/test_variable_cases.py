import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import forefetch
from forefetch.mining.stream import events_of
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.proposer import Proposer
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.prepare import prepare
from tests.articles import log_of, readings
from tests.predict.visits import table
from tests.support import run_cli
from tests.training.models import assert_same_counts, counted, cut, line, saved, updated

WORDS = "red green blue black white brown amber coral ivory olive peach slate".split()  # noqa: SIM905


def counts_of(visits):
    return VariableCounts.count(prepare(log_of(visits), keep_bots=True))


def listed(counts):
    return {
        (row["problem"], row["solution"]): (row["count"], row["total"]) for row in counts.listed().to_dicts()
    }


def made_up(counts, url):
    catalog = LogCatalog(pl.DataFrame({"url": [url], "key": stable_keys(pl.Series([url]))}))
    events = events_of(
        pl.DataFrame({"item": [0]}).with_columns(time=1, visitor=0, visit=0, status=200, source=-1, access=0)
    )
    request = events, np.array([not url.endswith(".ts")]), np.ones(1, np.float32)
    return catalog.urls_of(Proposer(counts, catalog).propose(*request, 0.3)["item"]).to_list()


@pytest.mark.parametrize(
    ("pattern", "new", "expected"),
    [
        (("/article/{id}", "/article/{id}/pdf"), "/article/7", "/article/7/pdf"),
        (("/article/{id}", "/images/{id}-1.gif"), "/article/99", "/images/99-1.gif"),
        (("/article/{id}", "/img/p{id}-1200x630.jpg"), "/article/99", "/img/p99-1200x630.jpg"),
        (("/pii/S{id}X", "/links?eid=1-s2.0-S{id}X"), "/pii/S5X", "/links?eid=1-s2.0-S5X"),
        (("/item?id={id}", "/comments?id={id}"), "/item?id=8", "/comments?id=8"),
        (("/product/{id}/{word}-shoe", "/reviews/{id}"), "/product/3/tall-hat", "/reviews/3"),
        (("/product/{word}-shoe-{id}", "/stock/{id}"), "/product/tall-hat-4321", "/stock/4321"),
        (("/blog/{word}-days/", "/blog/{word}-days/comments"), "/blog/café/", "/blog/café/comments"),
        (("/docs/{word}.html", "/shots/{word}.png"), "/docs/a%20b.html", "/shots/a%20b.png"),
        (("/list?page={n}", "/list?page={next}"), "/list?page=99", "/list?page=100"),
        (("/list?offset={n}0", "/list?offset={next}0"), "/list?offset=500", "/list?offset=510"),
        (("/tag/{word}/page/{n}/", "/tag/{word}/page/{next}/"), "/tag/new/page/7/", "/tag/new/page/8/"),
        (("/v/seg{n:03}.ts", "/v/seg{next:03}.ts"), "/v/seg099.ts", "/v/seg100.ts"),
        (("/v/seg{n:03}.ts", "/v/seg{next:03}.ts"), "/v/seg007.ts", "/v/seg008.ts"),
    ],
)
def test_a_case_carries_its_variables_to_a_url_never_seen(pattern, new, expected):
    visits = [
        [url.format(id=50_000 + 311 * n, word=word, n=n + 1, next=n + 2) for url in pattern]
        for n, word in enumerate(WORDS)
    ]
    assert set(made_up(counts_of(visits), new)) == {expected}


def test_a_solution_counts_once_for_each_occurrence_of_its_problem():
    twice = readings(10, pattern=("/a/{}", "/other", "/b/{}", "/b/{}"))
    never = readings(5, 900_000, ("/a/{}", "/other"))
    late = readings(5, 800_000, ("/a/{}", *(f"/{word}" for word in WORDS[:8]), "/b/{}"))
    assert listed(counts_of(twice + never + late))["/a/:id", "/b/:id"] == (10, 20)


def test_a_page_is_followed_past_any_number_of_assets():
    visits = readings(10, pattern=("/a/{}", *(f"/{word}{word}.png" for word in WORDS * 3), "/b/{}"))
    assert listed(counts_of(visits))["/a/:id", "/b/:id"] == (10, 10)


def test_one_visitor_or_one_value_makes_no_case():
    walk = [url for visit in readings(40) for url in visit] + [f"/user/{n}" for n in range(40)]
    assert listed(counts_of([walk])) == {}
    assert listed(counts_of([["/article/5", "/article/5/figures"]] * 40)) == {}


def test_long_numbers_are_ids_and_have_no_next():
    assert (
        listed(counts_of([[f"/invoice/{n}", f"/invoice/{n + 1}"] for n in range(100_000, 100_200, 5)])) == {}
    )


def test_a_step_never_leads_two_ahead_or_below_zero():
    up = counts_of([[f"/list?page={n + step}" for step in range(4)] for n in range(1, 12)])
    assert made_up(up, "/list?page=40") == ["/list?page=41"]
    down = counts_of([[f"/list?page={n}", f"/list?page={n - 1}"] for n in range(1, 12)])
    assert made_up(down, "/list?page=0") == []


def test_the_host_is_no_variable():
    visits = readings(12, pattern=("http://a.example/item/{}", "http://host{}.example/home"))
    visits += readings(12, pattern=("http://n{}.example/home", "http://a.example/item/{}"))
    assert listed(counts_of(visits)) == {}


def _tokens(count, letters="abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", length=12):
    pick = random.Random(1)
    return ["".join(pick.choices(letters, k=length - 4)) + "7q4Z" for _ in range(count)]


@pytest.mark.parametrize(
    "pattern", [("/share/{}", "/share/{}/view"), ("/open?t={}", "/view?t={}"), ("/open?t={}", "/view/{}")]
)
def test_a_token_is_never_carried(pattern):
    assert listed(counts_of([[url.format(token) for url in pattern] for token in _tokens(30)])) == {}


def test_a_stored_model_holds_no_token_and_no_visitor_s_own_text(tmp_path):
    visits = readings(12) + readings(12, pattern=("/report/{}", "/report/{}/data?token=swordfish"))
    visits += [[f"/s/privatelink/page/{n}" for n in range(1, 20)]]
    visits += [[f"/get/{token}/1", f"/get/{token}/2"] for token in _tokens(12)]
    forefetch.train(log_of(visits), keep_bots=True).save(tmp_path / "site.ff")
    stored = " ".join(forefetch.load(tmp_path / "site.ff").variables.frame["templates"].drop_nulls())
    assert "/figures" in stored
    assert not any(secret in stored for secret in ("swordfish", "privatelink", *_tokens(12)))


def test_a_case_whose_text_was_withheld_becomes_general_in_later_updates(tmp_path):
    days = [
        saved(
            tmp_path / f"{day}.log",
            [line(86400 * day + n, url, f"203.0.113.{day}") for n, url in enumerate(visit)],
        )
        for day, visit in enumerate(readings(6))
    ]
    first = updated(days[:2], keep_bots=True)
    assert first.variables.frame.height and not first.variables.frame["templates"].count()
    assert listed(updated(days[2:], first, keep_bots=True).variables) == {
        ("/article/:id", "/article/:id/figures"): (6, 6)
    }


def test_partitions_and_updates_count_the_same_as_one_pass(tmp_path):
    pattern = ("/article/{}", "/img/{}-1.gif", "/article/{}/figures", "/list?page=1", "/list?page=2")
    requests = [
        (20 * number + 30 * step, url, f"203.0.113.{number % 97}")
        for number, visit in enumerate(readings(700, pattern=pattern))
        for step, url in enumerate(visit)
    ]
    lines = [line(*request) for request in sorted(requests)]
    log = saved(tmp_path / "whole.log", lines)
    whole = counted(log, keep_bots=True).model
    assert listed(whole.variables)["/article/:id", "/article/:id/figures"] == (700, 700)
    assert_same_counts(updated(cut(lines, tmp_path, 3), keep_bots=True), whole)
    traffic = prepare(log, keep_bots=True)
    halves = (traffic.requests.filter(pl.col("visitor") % 2 == half) for half in (0, 1))
    merged = VariableCounts.merge(VariableCounts.count(replace(traffic, requests=half)) for half in halves)
    assert_frame_equal(merged.pruned(10**6).frame, whole.variables.frame)


def test_counts_age_and_are_bounded():
    counts = counts_of(readings(40) + [[f"/{word}/{n}", f"/{word}/{n}/x"] for n, word in enumerate(WORDS)])
    assert listed(counts.aged(0.5))["/article/:id", "/article/:id/figures"] == (20, 20)
    small = counts.pruned(6)
    assert small.frame.height <= 6 < counts.frame.height
    assert made_up(small, "/article/1") == ["/article/1/figures"]


def test_keys_are_those_that_released_models_store():
    frame = counts_of(readings(5)).frame.drop_nulls("templates")
    assert frame.select("templates", "problem", "key").rows() == [
        ("/article/{i1}\t/article/{i1}/figures", 11320598472644733725, 17778668679946888141)
    ]


def test_the_cases_of_a_format_2_model_still_apply():
    stored = forefetch.load(Path(__file__).parents[1] / "predict/released/format-2.ff").variables
    assert made_up(stored, "/product/99/new-tea") == ["/images/new-tea.svg"]


@pytest.mark.parametrize("solution", ["/{i2}", "/{i0}", "/{i1", "/{i1+x}", "/{i1}" + "x" * 1000])
def test_a_damaged_stored_solution_gives_no_url(solution):
    frame = counts_of(readings(12)).frame
    damaged = frame.with_columns(pl.col("templates").str.replace("\t.*", "\t" + solution))
    assert made_up(VariableCounts(frame), "/article/7") == ["/article/7/figures"]
    assert made_up(VariableCounts(damaged), "/article/7") == []


def test_a_clickstream_has_no_variables(tmp_path):
    (tmp_path / "visits.seq").write_text("".join(f"{n} {n + 1} {n + 2}\n" for n in range(1, 200)))
    assert VariableCounts.count(prepare(tmp_path / "visits.seq")).frame.is_empty()


def test_a_flood_of_long_cases_fills_the_table_and_leaves_the_others_exact():
    shapes = [f"{n:o}".translate(str.maketrans("01234567", "aeioulmn")) for n in range(4000)]
    flood = [[f"/{shape}/5/{end * 900}" for end in "stuvw"] for shape in shapes]
    counts = counts_of(readings(20) + flood + readings(20, 900_000))
    assert counts.frame["templates"].str.len_bytes().sum() < 15e6
    assert listed(counts) == {("/article/:id", "/article/:id/figures"): (40, 40)}


_PIECES = st.sampled_from([*"/?&=.-%{}é \t", "12", "007", "9" * 30, "ab", "page3", "aB3dE5gH9", "x" * 600])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(_PIECES, max_size=9), st.lists(_PIECES, max_size=9))
def test_any_pair_of_urls_gives_back_the_second_or_nothing(one, other):
    one, other = "/" + "".join(one), "/" + "".join(other)
    traffic = prepare(table([(0, "a", "/a"), (5, "a", "/b")]), keep_bots=True)
    items = traffic.items.with_columns(url=pl.Series([one, other]))
    frame = VariableCounts.count(replace(traffic, items=items)).frame
    general = VariableCounts(frame.with_columns(values=pl.lit(7, pl.UInt64), visitors=pl.lit(7, pl.UInt64)))
    assert set(made_up(general, one)) <= {other}


def test_cases_lists_them_apart_from_the_exact_ones(tmp_path):
    log = log_of(readings(12))
    found = forefetch.cases(log, variables=True, keep_bots=True)
    assert found.rows() == [(["/article/:id"], ["/article/:id/figures"], 12, 0.5, 1.0)]
    assert forefetch.cases(log, variables=True, keep_bots=True, min_support=13).is_empty()
    log.write_parquet(tmp_path / "log.parquet")
    shown = json.loads(run_cli("cases", tmp_path / "log.parquet", "--keep-bots", "--json").stdout)
    assert shown["variable_cases"] == found.to_dicts()
    assert [case["problem"] for case in shown["cases"]] == [[]]
    assert "/article/:id/figures" in run_cli("cases", tmp_path / "log.parquet", "--keep-bots").stdout
