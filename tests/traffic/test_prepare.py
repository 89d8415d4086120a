import pickle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.reading import read
from forefetch.sample.visits import write_log
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.funnel import add_funnels
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.traffic.prepare import prepare
from forefetch.traffic.profiling import partition_key, profile_site
from forefetch.traffic.safety.judge import Judge
from forefetch.traffic.split import split
from tests.traffic.building import CHROME, FIREFOX, START, clicks, crowd, hit, readable, reader, table


def test_successful_gets_count_in_time_order_with_ties_in_file_order():
    log = table(
        hit(5, "/second"),
        hit(5, "/third", status=304),
        hit(1, "/first"),
        hit(2, "/posted", method="POST"),
        hit(2, "/head", method="HEAD"),
        hit(3, "/missing", status=404),
        hit(3, "/part", status=206),
    )
    assert readable(prepare(log))["url"].to_list() == ["/first", "/second", "/third"]


def test_a_visitor_is_an_address_with_an_agent_and_a_visit_ends_after_thirty_idle_minutes():
    log = table(hit(0, "/"), hit(1, "/", agent=FIREFOX), hit(1800, "/a"), hit(3601, "/b"))
    requests = prepare(log).requests
    assert requests["visitor"].to_list() == [0, 1, 0, 0]
    assert requests["visit"].to_list() == [0, 1, 0, 2]


def test_items_are_identities_and_objects_are_exact_urls_with_their_largest_size():
    log = table(hit(0, "/a", bytes=5), hit(9, "/a?utm_source=x", bytes=None), hit(19, "/a", bytes=70))
    traffic = prepare(log)
    assert traffic.items["url"].to_list() == ["/a"]
    assert traffic.objects.rows() == [("/a", 0, 70), ("/a?utm_source=x", 0, 1)]


def test_referrers_tell_tabs_the_back_button_reloads_and_owners_of_assets():
    log = table(
        hit(0, "/", "https://www.google.com/"),
        hit(10, "/a", "/?utm_source=x"),
        hit(20, "/b", "/"),
        hit(21, "/of-a.png", "/a"),
        hit(21, "/font.woff2", "/style.css"),
        hit(30, "/b", "/"),
        hit(40, "/bookmark"),
        hit(50, "/c", "https://other.example/a/"),
    )
    traffic = prepare(log)
    assert clicks(traffic) == [("/", "/a"), ("/", "/b")]
    assert readable(traffic).filter(~pl.col("is_page"))["source_url"].to_list() == ["/a", "/b"]


def test_without_referrers_a_click_comes_from_the_visits_last_page():
    log = table(hit(0, "/"), hit(1, "/x.png"), hit(10, "/a"), hit(9000, "/b"))
    assert clicks(prepare(log)) == [("/", "/a")]


@pytest.mark.parametrize("entrance", ["/a", "/"])
def test_referrers_cut_down_to_the_origin_are_not_taken_for_the_home_page(entrance):
    hits = crowd(pages=(entrance, "/b", "/c"))
    log = table(*(row | {"referrer": row["referrer"] and "https://site.example/"} for row in hits))
    assert set(clicks(prepare(log))) == {(entrance, "/b"), ("/b", "/c")}


def test_extensionless_images_are_known_by_their_referrers():
    hits = []
    for n in range(6):
        client = f"198.18.1.{n}"
        hits += [hit(0, "/shelf", None, client), hit(30, f"/product/{n}", "/shelf", client)]
        hits += [hit(1, f"/media/{n}{k}/thumb", "/shelf", client) for k in range(3)]
    assert set(prepare(table(*hits)).items.filter("is_page")["url"]) == {"/shelf"} | {
        f"/product/{n}" for n in range(6)
    }


def test_the_type_of_a_200_decides_and_not_that_of_an_error_or_a_304():
    answers = [(200, "image/png"), (404, "text/html"), (304, "text/html"), (304, "text/html")]
    log = table(*(hit(0, "/logo", status=status, content_type=kind) for status, kind in answers))
    assert prepare(log).items["is_page"].to_list() == [False]


def test_split_is_by_count_or_share_after_filtering():
    pages = prepare(table(*crowd(10))).only("pages")
    assert [part.requests.height for part in vars(split(pages)).values()] == [24, 6]
    parts = split(pages, "10", 5)
    assert pl.concat([parts.train.requests, parts.test.requests]).equals(pages.requests.head(15))
    assert split(pages, "50%").test.requests.height == 15


def test_a_clickstream_splits_between_visits():
    log = pl.DataFrame({"client": list("1112222334"), "url": list("abcabcdaba")})
    parts = split(prepare(log), 0.5)
    assert not parts.train.timed
    assert parts.train.requests["visit"].to_list() == [0, 0, 0, 1, 1, 1, 1]
    assert parts.test.requests["visit"].to_list() == [2, 2, 3]


@pytest.mark.parametrize(
    ("hits", "cause"),
    [
        ([], "no requests"),
        ([hit(0, "/")], "too short"),
        ([hit(0, "/", status=404)], "200 or 304"),
        ([hit(0, "/", agent="curl/8.1")], "--keep-bots"),
        ([hit(0, "/a.png"), hit(1, "/b.png")], "no page views"),
    ],
)
def test_too_little_traffic_gets_one_sentence_with_the_cause(hits, cause):
    with pytest.raises(ForefetchError, match=cause) as error:
        split(prepare(table(*hits)).only("pages"))
    assert str(error.value).count(". ") == 0


@pytest.mark.parametrize(
    "options", [{"train": 0}, {"train": "most"}, {"train": -1}, {"test": 0}, {"train": 1.5}]
)
def test_a_senseless_split_is_a_wrong_call(options):
    with pytest.raises(UsageError):
        split(prepare(table(*crowd())), **options)


@pytest.mark.parametrize("by_behaviour", [True, False])
def test_parts_of_a_log_add_up_to_the_whole(tmp_path, by_behaviour):
    write_log(tmp_path / "access.log", people=120, days=3)
    extra = [*reader(0, ["/"], "198.18.9.9"), hit(2, "/about", "/", "198.18.9.9", purpose="prefetch")]
    log, time = read(tmp_path / "access.log"), pl.col("time")
    log = pl.concat([log, table(*extra).with_columns(time + (log["time"][0] - time.min()))])
    options = {"profile": pickle.loads(pickle.dumps(profile_site(log))), "by_behaviour": by_behaviour}
    whole = prepare(log, **options)
    part_of = partition_key(log, whole.profile).hash() % 4
    parts = [prepare(log.filter(part_of == n), **options) for n in range(5)]
    assert add_funnels(part.funnel for part in parts) == whole.funnel
    assert PrefetchUse.merge(part.prefetch_use for part in parts) == whole.prefetch_use != PrefetchUse()
    assert sorted(click for part in parts for click in clicks(part)) == sorted(clicks(whole))
    merged = UrlFacts.merge(UrlFacts.count(part) for part in parts)
    assert merged.frame.sort("key").equals(UrlFacts.count(whole).frame.sort("key"))


_URLS = [
    "/",
    "/a",
    "/a.png",
    "/robots.txt",
    "/.forefetch/used?url=%2Fa",
    "/.forefetch/used?url=%ff",
    "*",
    "",
    None,
]
_ANY_HIT = st.fixed_dictionaries(
    {
        "time": st.sampled_from([0, 1, 2, 30, 5000]).map(START.__add__),
        "client": st.sampled_from(["10.0.0.1", "198.18.0.1", None]),
        "method": st.sampled_from(["GET", "GET", "POST", None]),
        "host": st.sampled_from([None, "site.example", "other.example"]),
        "url": st.sampled_from(_URLS),
        "status": st.sampled_from([200, 200, 204, 302, 404, 0, 999, None]),
        "bytes": st.sampled_from([0, 10, None]),
        "referrer": st.sampled_from([None, "junk", "https://site.example", "https://site.example/a"]),
        "agent": st.sampled_from([CHROME, FIREFOX, "forefetch/1", None]),
        "content_type": st.sampled_from([None, "text/html", "image/png"]),
        "forwarded_for": st.sampled_from([None, None, "unknown", "198.18.0.9, 10.0.0.2"]),
        "purpose": st.sampled_from([None, None, "prefetch"]),
    }
)


@given(st.lists(_ANY_HIT, max_size=25), st.booleans())
def test_any_table_gives_consistent_traffic(hits, keep_bots):
    traffic = prepare(table(*hits), keep_bots=keep_bots)
    requests, stages = traffic.requests, list(traffic.funnel.values())
    assert stages == sorted(stages, reverse=True)
    assert requests["time"].is_sorted()
    assert traffic.objects["item"].gather(requests["object"]).equals(requests["item"])
    assert not traffic.items["url"].str.contains("forefetch").any()
    facts = UrlFacts.count(traffic)
    assert facts.frame["successes"].sum() == requests.height
    assert facts.frame["key"].is_unique().all()
    assert len(Judge(facts).known("publish")) == facts.frame.height
