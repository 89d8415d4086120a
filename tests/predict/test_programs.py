"""What is fetched ahead for players, apps and package managers, and what never is."""

import random
import uuid
from functools import cache

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch.live.batch import RequestBatch
from forefetch.live.learner import LiveLearner
from forefetch.live.model_file import WatchedModel
from forefetch.live.pipeline import LivePipeline, LiveSettings
from forefetch.predict.moving_window import LONGEST_WINDOW
from forefetch.predict.variables.proposer import MOST_STEPS
from forefetch.traffic.safety.settings import SafetyRules
from tests.traffic.building import CHROME, START, hit, table
from tests.traffic.test_programs import PIP
from tests.training.models import assert_same_counts, counted, updated

PLAYER, APP = "Lavf/59.27.100", "okhttp/4.12.0"
LAYOUTS = {
    "hls": ("master.m3u8", lambda n: [f"720p/seg-{n}.ts"]),
    "padded": ("index.m3u8", lambda n: [f"v/segment_{n:08}.mp4", f"a/segment_{n:08}.mp4"]),
    "dash": ("manifest.mpd", lambda n: [f"chunk-stream{stream}-{n + 1:05}.m4s" for stream in (0, 1)]),
    "times": ("manifest.mpd", lambda n: [f"1/{n * 180_000}.m4s", f"2/{n * 96_000}.m4s"]),
}


def random_id(n):
    return str(uuid.UUID(int=random.Random(n).getrandbits(128), version=4))


def viewing(video, layout="hls", segments=30, pace=2.0, folder="/videos/{}"):
    """(seconds, url) for each request."""
    playlist, parts = LAYOUTS[layout]
    base = folder.format(video)
    steps = [
        (1 + n * pace + 0.01 * k, f"{base}/{part}")
        for n in range(segments)
        for k, part in enumerate(parts(n))
    ]
    return [(0, f"{base}/{playlist}"), *steps]


def log_of(visits, agent=PLAYER, apart=100, clients=250, first=0, **fields):
    rows = [
        hit(first + apart * number + time, url, None, f"198.19.0.{number % clients}", agent=agent, **fields)
        for number, visit in enumerate(visits)
        for time, url in visit
    ]
    return table(*sorted(rows, key=lambda row: row["time"]))


@cache
def library(layout="hls", folder="/videos/{}", **fields):
    return forefetch.train(
        log_of([viewing(random_id(n), layout, folder=folder) for n in range(12)], **fields)
    )


def offers(model, log, origin_seconds=0.3, safety=None):
    """For each request, the URLs that a cache may fetch after it."""
    pipeline = LivePipeline(model, LiveSettings(safety=safety or SafetyRules()))
    judged = pipeline.observe(RequestBatch.of_table(log), origin_seconds=origin_seconds)
    assert len(judged.rows) == log.height
    safe = {link.item: link.url for link in judged.links if link.safe}
    likely = np.where(judged.forecast.soon > 0.25, judged.forecast.item, -1)
    return [{safe[item] for item in row if item in safe} for row in likely.tolist()]


def foretold(visit, found):
    """The share of the requests after the first that were offered before they came."""
    return np.mean([url in set().union(*found[:n]) for n, (_, url) in enumerate(visit)][1:])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_new_video_is_foretold_from_its_playlist_to_its_end(layout, tmp_path):
    library(layout).save(tmp_path / "model.ff")
    visit = viewing(random_id(99), layout, segments=60)
    found = offers(forefetch.load(tmp_path / "model.ff"), log_of([visit], first=2000))
    assert foretold(visit, found) == 1
    # Each stream's end costs a guess, and so does its start if streams differ in their steps.
    wasted = len(set().union(*found) - {url for _, url in visit})
    assert wasted == {"hls": 1, "padded": 2, "dash": 2, "times": 4}[layout]


@pytest.mark.parametrize(
    "video", ["dQw4w9WgXcQ", "V1StGXR8_Z5jdHi6B-myT", "9f86d081884c7d659a2feaa0c55ad015"]
)
def test_any_kind_of_random_id_is_copied(video):
    visit = viewing(video, segments=4)
    assert foretold(visit, offers(library(), log_of([visit], first=2000))) == 1


def test_a_browser_s_player_and_a_video_s_second_viewer_gain_too():
    visit = viewing(random_id(99), segments=12)
    found = offers(library(), log_of([visit, visit], CHROME, first=2000))
    assert foretold(visit, found[: len(visit)]) == foretold(visit, found[len(visit) :]) == 1


def test_a_change_of_quality_costs_one_miss():
    visit = viewing(random_id(99))
    visit[15:] = [(time, url.replace("720p", "1080p")) for time, url in visit[15:]]
    assert foretold(visit, offers(library(), log_of([visit], first=2000))) == 29 / 30


def test_one_shorter_segment_costs_one_miss():
    def uneven(n):
        times = (96_256 * k - 1024 * (k // 4) for k in range(41))
        return [(2 * k, f"/videos/{random_id(n)}/{time}.m4s") for k, time in enumerate(times)]

    model = forefetch.train(log_of(map(uneven, range(12))))
    assert foretold(uneven(99), offers(model, log_of([uneven(99)], first=2000))) == 0.75


def test_players_behind_one_address_learn_and_gain():
    def crowd(first):
        visits = [viewing(random_id(n), "dash", 20) for n in range(first, first + 8)]
        return log_of(visits, apart=0.2, clients=1, first=first * 10)

    later = crowd(100)
    found = offers(forefetch.train(crowd(0)), later)
    assert foretold(later.select("time", "url").rows(), found) > 0.9


@pytest.mark.parametrize(
    ("pace", "origin_seconds", "window"),
    [(2, 0.3, 1), (0.05, 0.15, 10), (0.05, 0.02, 5), (0.001, 9, MOST_STEPS)],
)
def test_the_window_follows_the_client_s_pace_and_the_origin_s_time(pace, origin_seconds, window):
    visit = viewing(random_id(99), segments=80, pace=pace)
    found = offers(library(), log_of([visit], first=2000), origin_seconds)
    ahead = [max(int(url.rpartition("-")[2][:-3]) for url in urls) - n for n, urls in enumerate(found[1:])]
    assert max(ahead) <= MOST_STEPS and set(ahead[40:]) <= {window, window + 1}


@pytest.mark.parametrize(
    "folder",
    [
        "/share/{}",
        "/exp=1790000000~hmac={}/videos",
        "/{}/1790000000/videos",
        "/1790000000_{}/videos",
        "/exp%3D17900~hmac%3D{}/videos",
        "/account/{}",
        "/signed/{}/videos",
    ],
)
def test_a_signed_or_secret_url_is_never_built(folder):
    visit = viewing(random_id(99), segments=5, folder=folder)
    assert not any(offers(library(folder=folder), log_of([visit], first=2000)))


def test_a_playlist_with_an_expiry_leads_to_nothing():
    def signed(n):
        return [(time, f"{url}?expires=600") for time, url in viewing(random_id(n), segments=9)]

    model = forefetch.train(log_of([signed(n) for n in range(12)]))
    assert not any(offers(model, log_of([signed(99)], first=2000)))


def test_a_signed_query_is_never_built():
    def signed(n):
        return [(time, f"{url}?h={random_id(-n - 1000)[:8]}{n}Xy7") for time, url in viewing(n, segments=9)]

    model = forefetch.train(log_of([signed(n) for n in range(12)]))
    assert not any(offers(model, log_of([signed(99)], first=2000)))


@pytest.mark.parametrize("personal", [{"user": "ann"}, {"cache_status": "BYPASS"}])
def test_an_id_is_copied_only_between_answers_that_may_be_shared(personal):
    visit = viewing(random_id(99), segments=5)
    assert not any(offers(library(), log_of([visit], first=2000, **personal)))
    assert not any(offers(library(**personal), log_of([visit], first=2000)))


def test_an_id_is_not_copied_until_several_others_have_been_served():
    visit, same = viewing(random_id(99), segments=5), [viewing(random_id(n % 2)) for n in range(12)]
    assert not any(offers(forefetch.train(log_of(same)), log_of([visit], first=2000)))


@pytest.mark.parametrize("safety", [SafetyRules(deny="/720p/"), SafetyRules(known_urls_only=True)])
def test_the_operator_can_forbid_it(safety):
    assert not any(offers(library(), log_of([viewing(random_id(99), segments=5)], first=2000), safety=safety))


def test_the_id_in_a_page_that_a_person_opens_is_not_copied():
    def answer(n):
        return [(0, f"/party/{random_id(n)}"), (5, f"/party/{random_id(n)}/coming")]

    model = forefetch.train(log_of(map(answer, range(30)), CHROME), keep_bots=True)
    assert model.variables.general().height and not any(
        offers(model, log_of([answer(99)], CHROME, first=5000))
    )


def test_no_copied_id_is_stored_or_shown():
    model = library().without_secrets()
    texts = " ".join([*model.facts.frame["url"], *model.variables.frame["templates"].drop_nulls()])
    assert "seg-{i" in texts and not any(random_id(n)[:8] in texts for n in range(12))
    assert not model.predict(f"/videos/{random_id(99)}/720p/seg-1.ts")["url"].str.contains("seg-2").any()


@pytest.mark.parametrize("route", ["/v1/users/{}", "/v/{}.m3u8", "/v/{}/index.m3u8", "/v/{}/seg-1.ts"])
@pytest.mark.parametrize("first", [0, 7_000_000])
def test_one_client_cannot_teach_us_to_walk_ids(route, first):
    walk = [(0.01 * n, route.format(first + n)) for n in range(300)]
    model = forefetch.train(log_of([walk[:200]], APP))
    assert not any(offers(model, log_of([walk[200:230]], APP, first=50)))


@pytest.mark.parametrize("new_id", [lambda n: 5000 + 37 * n, random_id])
@pytest.mark.parametrize("clients", [1, 250])
def test_an_app_s_calls_on_a_new_id_follow_its_first(new_id, clients):
    def calls(n):
        ends = ("", "/reviews", "/stock")
        return [(step, f"/api/v1/items/{new_id(n)}{end}") for step, end in enumerate(ends)]

    model = forefetch.train(log_of(map(calls, range(30)), APP, clients=clients))
    assert offers(model, log_of([calls(99)], APP, first=5000))[0] == {url for _, url in calls(99)[1:]}


def test_guesses_that_are_still_awaited_cost_a_case_no_trust():
    def calls(n):
        return [(0, f"/api/v1/items/{5000 + 37 * n}"), (1, f"/api/v1/items/{5000 + 37 * n}/reviews")]

    pipeline = LivePipeline(forefetch.train(log_of(map(calls, range(30)), APP)), LiveSettings())
    firsts = log_of([calls(n)[:1] for n in range(100, 300)], APP, apart=0.001, first=5000)
    chances = pipeline.observe(RequestBatch.of_table(firsts)).forecast.soon.max(axis=1)
    assert chances[:40].min() > 0.9 and chances[-1] < 0.5


@pytest.mark.parametrize("new_id", [lambda n: 5000 + 37 * n, random_id])
@pytest.mark.parametrize(
    ("last", "fields"), [("like", {}), ("boop", {}), ("reviews", {"cache_status": "BYPASS"})]
)
def test_a_call_that_may_act_is_not_made_up(new_id, last, fields):
    def calls(n):
        return [(0, f"/api/v1/items/{new_id(n)}"), (1, f"/api/v1/items/{new_id(n)}/{last}")]

    model = forefetch.train(log_of(map(calls, range(30)), APP, **fields))
    later = log_of([calls(99)], APP, first=5000)
    assert not any(offers(model, later))
    assert any(offers(model, later, safety=SafetyRules(allow="/boop"))) == (last == "boop")


def install(project, seed, pace=0.02, length=50):
    """An index page and a wheel for each package. Neighbours swap places, and projects share packages."""
    pick = random.Random(seed)
    words = [one + other for one in "bdlmnrt" for other in ("ako", "ale", "ami", "ano", "ara", "asu", "ate")]
    names = [project, *(f"{project}-{word}" if n % 3 else word for n, word in enumerate(words[: length - 1]))]
    names[1:] = sorted(names[1:], key=lambda name: names.index(name) + 3 * pick.random())
    digests = (f"{random.Random(name).getrandbits(256):064x}" for name in names)
    urls = [
        url
        for name, digest in zip(names, digests, strict=True)
        for url in (
            f"/simple/{name}/",
            f"/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{name}-1.0-cp311-manylinux2014_x86_64.whl",
        )
    ]
    return [(pace * n, url) for n, url in enumerate(urls)]


@cache
def index(apart=100):
    installs = [install(project, n) for n in range(4) for project in ("alder", "birch", "cedar", "dogwood")]
    return forefetch.train(log_of(installs, PIP, apart, clients=1)).without_secrets()


def test_an_install_is_foretold_a_window_ahead_in_any_order():
    visit = install("birch", 99)
    found = offers(index(), log_of([visit], PIP, first=3000), 0.15)
    urls = [url for _, url in visit]
    # A request is in time if it was offered at least the origin's time before it came.
    assert all(url in set().union(*found[: max(n - 8, 1)]) for n, url in enumerate(urls) if n)
    assert all(len(set().union(*found[:n]) - set(urls[:n])) <= LONGEST_WINDOW for n in range(len(urls)))


def test_a_shared_package_does_not_bring_in_another_project():
    alder, birch = install("alder", 0, length=20), install("birch", 0, length=20)
    model = forefetch.train(log_of([alder, birch] * 5, PIP))
    assert set().union(*offers(model, log_of([birch], PIP, first=3000), 0.15)) <= {url for _, url in birch}


def test_a_slow_install_gets_a_short_window():
    visit = install("birch", 99, pace=1)
    found = offers(index(), log_of([visit], PIP, first=3000), 0.15)
    first_offer = {url: n for n, offered in reversed(list(enumerate(found))) for url in offered}
    assert foretold(visit, found) == 1 and first_offer[visit[-1][1]] > 50


@pytest.mark.parametrize("videos", [6, 40])
def test_a_simulated_cache_misses_little_but_each_viewing_s_start(videos):
    log = log_of([viewing(random_id(n % videos), "dash", 40) for n in range(40)], status=206)
    origin = forefetch.Origin("300ms", lifetime="1m")
    runs = forefetch.simulate(log, ["gdsf", "forefetch"], "1000GB", origin=origin).runs
    plain, ours = runs.select("misses", "origin_requests").rows()
    assert ours[0] <= 0.05 * plain[0] and ours[1] <= 1.1 * plain[1]


def mixed(first=0):
    """Viewings, installs, and the same calls by a browser and then by an app."""

    def calls(n):
        return [(0, f"/api/v1/items/{5000 + 37 * n}"), (1, f"/api/v1/items/{5000 + 37 * n}/reviews")]

    parts = [
        log_of([viewing(random_id(first + n), "dash") for n in range(12)], first=first),
        log_of([install(name, n) for n in range(4) for name in ("alder", "birch")], PIP, first=first + 3),
        log_of(map(calls, range(10)), CHROME, clients=1, first=first + 7),
        log_of(map(calls, range(20, 22)), APP, first=first + 507),
    ]
    return pl.concat(parts).sort("time", maintain_order=True)


@pytest.mark.parametrize("midnight", [204, 490])
def test_programs_count_the_same_by_night_as_in_one_pass(midnight):
    log, is_early = mixed(), pl.col("time").dt.epoch("s") < START + midnight
    assert_same_counts(updated([log.filter(is_early), log.filter(~is_early)]), counted(log).model)


@pytest.mark.parametrize("max_urls", [400, 50_000])
def test_a_proxy_s_saves_keep_what_it_has_learned_and_no_copied_id(tmp_path, max_urls):
    forefetch.train(log_of([[(0, "/"), (5, "/about")]] * 5, CHROME), keep_bots=True).save(
        path := tmp_path / "model.ff"
    )
    for first in (2000, 4000):
        file = WatchedModel(path)
        learner = LiveLearner(file.load(), LiveSettings(max_urls=max_urls), file, saves=True)
        learner.begin()
        learner.observe(RequestBatch.of_table(mixed(first)))
        assert learner.save()
    model = forefetch.load(path)
    visits = [(viewing(random_id(99), "dash"), PLAYER), (install("birch", 99), PIP)]
    for visit, agent in visits[: 2 if max_urls > 400 else 1]:  # an install needs room for its URLs' counts
        assert foretold(visit, offers(model, log_of([visit], agent, first=6000), 0.15)) == 1
    texts = [*model.facts.frame["url"], *model.facts.tail["url"], *model.variables.frame["templates"]]
    assert not any(random_id(first + n)[:8] in str(texts) for first in (2000, 4000) for n in range(12))
