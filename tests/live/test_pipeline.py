from dataclasses import replace

import polars as pl
import pytest

import forefetch
from forefetch.live.batch import RequestBatch
from forefetch.mining.events import NEW_VISIT, NEW_VISITOR, SAME_VISIT
from forefetch.mining.sequences import SequenceCounts
from forefetch.traffic.clock import DAY
from forefetch.traffic.prepare import prepare
from tests.live.batches import BLOG, SHOP, batch_of, messy_log
from tests.live.serving import in_memory, learned, pipeline_of
from tests.predict.visits import START, log_of, table, tours
from tests.traffic import building


def feed(live, rows, **fields):
    return live.observe(batch_of([(START.timestamp() + time, *rest) for time, *rest in rows], **fields))


def safe_urls(judged):
    return {link.url for link in judged.links if link.safe}


def rows_of(visits, start=0):
    return sorted(
        (start + number * 5 + step * 10, f"v{start + number}", f"/{page}")
        for number, visit in enumerate(visits)
        for step, page in enumerate(visit)
    )


def test_live_counts_equal_those_of_training():
    rows, live = rows_of(tours(200)), pipeline_of()
    for first in range(0, len(rows), 37):
        feed(live, rows[first : first + 37])
    counted, trained = learned(live).sequences, SequenceCounts.count(prepare(table(rows), keep_bots=True))
    assert counted.objects.sort(pl.all()).equals(trained.objects.sort(pl.all()))


def test_from_nothing_it_learns_to_be_sure():
    rows, live, trainings = rows_of(tours(2000)), in_memory(), 0
    for first in range(0, len(rows), 100):
        feed(live, rows[first : first + 100])
        trainings += live.renew()
    forecast = feed(live, [(20_000, "new", "/b"), (20_010, "new", "/m")]).forecast
    assert live.pipeline.urls[forecast.item[-1, 0]] == "/y"
    assert forecast.next[-1, 0] > 0.95
    assert trainings == 4  # after a thousand requests, and whenever the requests have doubled


def test_visits_open_after_an_idle_gap_and_errors_are_no_events():
    live = pipeline_of()
    batch = batch_of([(0, "v", "/a"), (5, "v", "/gone"), (6, "v", "/b?utm_source=x"), (4000, "v", "/a")])
    judged = live.observe(batch._replace(status=[200, 404, 304, 200]))
    assert judged.events.start.tolist() == [NEW_VISITOR, SAME_VISIT, NEW_VISIT]
    assert [live.urls[item] for item in judged.events.item] == ["/a", "/b", "/a"]
    assert judged.rows.tolist() == [0, 2, 3]
    assert not len(feed(live, []).events.item)


def test_a_stray_host_does_not_stop_prefetching_for_the_site():
    model = forefetch.train(building.table(*messy_log()))
    assert f"http://{BLOG}/post" in model.facts.frame["url"]
    live = pipeline_of(model)
    assert safe_urls(feed(live, [(0, "v", "/")], host=BLOG)) == set()
    assert "/site.css" in safe_urls(feed(live, [(9, "w", "/")], host=f"{SHOP}:443".encode()))
    assert not safe_urls(feed(live, [(20, "x", "/")], host=BLOG))


@pytest.mark.parametrize(("host", "requests"), [("localhost:8080", 1), ("staging.example", 50)])
def test_a_model_serves_a_staging_host_that_its_log_never_showed(host, requests):
    live = pipeline_of(forefetch.train(building.table(*messy_log())))
    rows = [(number, f"v{number}", "/") for number in range(requests)]
    assert "/site.css" in safe_urls(feed(live, rows, host=host))


def test_a_named_site_is_not_displaced_by_a_busier_host():
    live = in_memory(site=SHOP)
    feed(live, [(n, f"v{n}", "/post") for n in range(50)], host=BLOG)
    feed(live, [(DAY, "w", "/")], host=f"www.{SHOP}")
    assert set(learned(live.pipeline).facts.frame["url"]) == {f"http://{BLOG}/post", "/"}
    assert live.renew()
    assert set(learned(live.pipeline).facts.frame["url"]) == {"/"}


def test_behind_a_forward_proxy_urls_keep_their_hosts_when_one_site_has_all_the_traffic():
    live = in_memory(across_hosts=True, safety=forefetch.SafetyRules(hosts=[SHOP]))
    feed(live, [(DAY * n / 40, f"v{n}", "/post") for n in range(50)], host=BLOG)
    with pytest.raises(forefetch.ForefetchError, match=f"{BLOG}.*--site"):
        live.renew()
    assert set(learned(live.pipeline).facts.frame["url"]) == {f"http://{BLOG}/post"}
    assert not live.renew()


def test_a_profile_from_a_few_requests_gives_way_but_the_names_stay():
    model = forefetch.train(batch_of([(building.START, "v", "/")], host=SHOP).table())
    assert (model.history.profiled, model.history.profile.has_referrers) == (1, False)
    live = in_memory(model)
    live.observe(RequestBatch.of_table(building.table(*messy_log(), building.hit(2 * DAY, "/", host=SHOP))))
    assert live.renew()
    assert (live.pipeline.profile.has_referrers, live.pipeline.profile.absolute_urls) == (True, False)


def test_a_small_update_leaves_the_profile_of_a_large_model_settled():
    rows = [(START.timestamp() + n, f"v{n // 5}", f"/{n % 5}") for n in range(10_130)]
    model = forefetch.train(batch_of(rows[:10_100], host=SHOP).table())
    live = pipeline_of(forefetch.train(batch_of(rows[10_100:], host=SHOP).table(), update=model))
    feed(live, [(20_000, "w", "/0")], host=SHOP)
    assert live.unsettled is None


def test_requests_without_agents_count_once_the_log_has_none(model):
    live = pipeline_of(replace(model, history=replace(model.history, profiled=10**6)))
    assert feed(live, [(0, "v", "/")], agent=None).people == 1
    assert feed(live, [(1, "w", "/"), (2, "x", "/")]).people == 2
    assert feed(live, [(3, "y", "/")], agent=None).people == 0


def test_what_only_personal_requests_name_is_not_fetched():
    live = pipeline_of()
    feed(live, rows_of([["", "members/plan"]] * 20), personal=True, host=SHOP)
    feed(live, [(200, "v0", "/members/notes")], personal=True, host=SHOP, method="POST")
    judged = feed(live, [(300, "a", "/"), (300, "b", "/")], host=SHOP)
    assert "/members/plan" in {link.url for link in judged.links}
    assert safe_urls(judged) == {"/"}


def test_a_flood_reuses_ids_and_keeps_what_is_popular():
    live = in_memory(forefetch.train(log_of(tours(100))), max_urls=1500, max_visitors=200)
    renumberings = 0
    for batch in range(40):
        judged = feed(live, [(1e6 + batch, f"x{batch}-{n // 2}", f"/junk/{batch}/{n}") for n in range(100)])
        assert judged.events.item.max() < 2100
        assert judged.events.slot.max() < 300
        renumberings += judged.renumbered
        live.renew()
    assert renumberings > 4
    held = learned(live.pipeline)
    assert len(held.facts.frame) < 2100
    assert len(held.sequences.objects) <= 15_000 * 5 // 4
    assert held.predict(["/a", "/m"], objects="all")["url"][0] == "/x"


def test_the_limits_rise_to_fit_the_model():
    model = forefetch.train(log_of(tours(100)))
    live = pipeline_of(model, max_urls=2)
    feed(live, [(1e6, "v", "/a")])
    feed(live, [(1e6, "w", "/a")])
    assert not live.is_full()
    held = learned(live)
    assert set(held.facts.frame["url"]) == set(model.facts.frame["url"])
    assert len(held.sequences.objects) == len(model.sequences.objects)
