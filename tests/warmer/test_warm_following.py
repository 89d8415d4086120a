"""`warm --follow` beside real caches."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import forefetch
from forefetch import Model, PolicySettings, SafetyRules
from forefetch.warmer.limits import WarmLimits
from forefetch.warmer.variants import SECURE_ENCODINGS
from tests import articles, servers
from tests.servers import fetch, wait_until
from tests.sites import BROWSER, START, request, running_origin, table, visits
from tests.support import COMMAND, free_port

VISITOR = {"User-Agent": BROWSER, "Accept-Encoding": SECURE_ENCODINGS}
VARYING = [(200, {"Cache-Control": "max-age=600", "Vary": "Accept-Encoding"}, b"page")]


def nginx_cache(origin):
    site = f"location / {{ proxy_pass {origin.url}; proxy_cache pages; }}"
    site += "add_header X-Cache-Status $upstream_cache_status;"
    return servers.nginx(site, http="proxy_cache_path cache keys_zone=pages:1m;")


CACHES = {
    "nginx": nginx_cache,
    "varnish": lambda origin: servers.varnish(origin.port),
    "squid": lambda origin: servers.squid("refresh_pattern . 0 20% 4320", origin_port=origin.port),
}


@pytest.fixture
def replay(origin, monkeypatch):
    """Pipes lines to the warmer, which ends when it has acted on them; gives what the origin was asked."""

    def run(model, lines, **options):
        origin.asked.clear()
        reading, writing = os.pipe()
        os.write(writing, "".join(lines).encode())
        os.close(writing)
        with os.fdopen(reading) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            forefetch.warm(model, origin.url, follow="-", limits=WarmLimits(rate=1000), **options)
        return origin.targets

    return run


def warmed(fetched, url):
    return wait_until(lambda: any(done.url == url for done in fetched), f"the warmer to fetch {url}")


def line(person, url, agent=BROWSER, status=200):
    when = "01/Jan/2024:00:00:00 +0000"
    return f'198.51.100.{person} - - [{when}] "GET {url} HTTP/1.1" {status} 9 "-" "{agent}"\n'


def append(log, *lines):
    with log.open("a") as file:
        file.writelines(lines)


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "access.log").touch()
    return path


@pytest.mark.parametrize("name", CACHES)
def test_a_visitors_next_request_turns_from_a_miss_into_a_hit(name, model, origin, following):
    origin.answers["/docs?topic=start"] = VARYING
    with CACHES[name](origin) as cache, following(model, cache.url, cache.log) as fetched:
        fetch(cache.url + "/pricing", VISITOR, client="127.0.0.5")
        warmed(fetched, cache.url + "/docs?topic=start")
        assert fetch(cache.url + "/docs?topic=start", VISITOR, client="127.0.0.5").body == b"page"
    agents = [asked.headers["user-agent"] for asked in origin.asked if asked.target == "/docs?topic=start"]
    assert [agent.split("/")[0] for agent in agents] == ["forefetch"]
    assert "/logout" not in origin.targets


@pytest.fixture(scope="module")
def journal():
    return forefetch.train(articles.log_of(articles.readings(200)), keep_bots=True)


def test_the_first_request_ever_for_a_new_ids_second_page_is_a_hit(journal, origin, following):
    with nginx_cache(origin) as cache, following(journal, cache.url, cache.log) as fetched:
        fetch(cache.url + "/article/777", VISITOR)
        warmed(fetched, cache.url + "/article/777/figures")
        assert fetch(cache.url + "/article/777/figures", VISITOR).headers["X-Cache-Status"] == "HIT"
    assert origin.targets == ["/article/777", "/article/777/figures"]


@pytest.mark.parametrize("safety", [SafetyRules(known_urls_only=True), SafetyRules(deny="/figures")])
def test_the_operator_can_forbid_new_urls(journal, origin, safety, replay):
    assert replay(journal, [line(1, "/article/777")]) == ["/article/777/figures"]
    assert replay(journal, [line(1, "/article/777")], safety=safety) == []


@pytest.mark.parametrize(
    "headers",
    [
        {
            "User-Agent": "npm/11.0.0 node/v20",
            "Accept": "application/json",
            "Accept-Encoding": "gzip,deflate",
        },
        {"User-Agent": "pip/25.0 {}", "Accept": "*/*", "Accept-Encoding": "identity"},
        {"User-Agent": "okhttp/4.12.0", "Accept-Encoding": "gzip"},
    ],
    ids=["npm", "pip", "okhttp"],
)
def test_behind_vary_it_warms_what_a_program_asks_for(journal, origin, following, headers):
    negotiated = {"Cache-Control": "max-age=600", "Vary": "Accept, Accept-Encoding"}
    origin.answers["/article/777/figures"] = [(200, negotiated, b"page")]
    with nginx_cache(origin) as cache, following(journal, cache.url, cache.log) as fetched:
        fetch(cache.url + "/article/777", headers)
        warmed(fetched, cache.url + "/article/777/figures")
        assert fetch(cache.url + "/article/777/figures", headers).headers["X-Cache-Status"] == "HIT"


def test_new_urls_go_one_at_a_time_until_the_cache_has_kept_one_of_their_route(
    journal, origin, following, log
):
    with following(journal, origin.url, log) as fetched:
        append(log, *(line(person, f"/article/70{person}") for person in range(3)))
        wait_until(lambda: fetched, "a fetch")
        append(log, *(line(person, f"/article/80{person}") for person in range(3, 6)))
        wait_until(lambda: len(fetched) >= 4, "three more")
    assert (
        sorted(target[:11] for target in origin.targets if "figures" in target)
        == ["/article/70"] + ["/article/80"] * 3
    )


def test_router_data_and_preview_switches_are_never_warmed(replay):
    urls = ["/blog?_rsc=1wtp7", "/_next/data/v1/blog.json", "/api/exit-preview", "/about"]
    rows = [row for n, url in enumerate(urls) for row in visits({"/": {url: 1}}, range(99 * n, 99 * n + 99))]
    assert replay(forefetch.train(table(rows), keep_bots=True), [line(1, "/")]) == ["/about"]


def test_through_squid_it_learns_live_and_keeps_to_the_allowed_hosts(origin, following):
    def walk(site, person, *pages):
        for page in pages:
            fetch(site.url + page, VISITOR, via=proxy.url, client=f"127.0.0.{person}")
            time.sleep(0.15)

    with running_origin() as other, servers.squid() as proxy:
        for site in (origin, other):
            site.answers["/b"] = [(200, {"Cache-Control": "no-store"}, b"")]
        allowed = SafetyRules(hosts=[origin.url.removeprefix("http://")])
        with following(
            Model(), None, proxy.log, via=proxy.url, safety=allowed, predictor="markov"
        ) as fetched:
            for person in range(2, 6):
                walk(other, person, "/a", "/b")
                walk(origin, person + 10, "/a", "/b")
            warmed(fetched, origin.url + "/b")
    assert any(
        asked.headers.get("via") and "forefetch" in asked.headers["user-agent"] for asked in origin.asked
    )
    assert {asked.headers["user-agent"] for asked in other.asked} == {BROWSER}


def test_a_visitors_own_habit_is_fetched_when_they_come_back(origin, following, log):
    today = time.time() - START
    mornings = [
        request(today - 86400 * (day + 1) + step, 1, url)
        for day in range(10)
        for step, url in enumerate(["/", "/chess", "/go"])
    ]
    mine = line(1, "/").replace("198.51.100.1", mornings[0]["client"])
    with following(
        forefetch.train(table(mornings), keep_bots=True), origin.url, log, predictor="habits"
    ) as fetched:
        append(log, line(2, "/"))
        time.sleep(0.3)
        assert origin.targets == []
        append(log, mine)
        assert warmed(fetched, origin.url + "/chess")


def test_requests_for_other_sites_in_the_log_are_passed_over(model, origin, following, log):
    def at(host, *request):
        return line(*request).replace("\n", f" host={host}\n")

    with following(model, origin.url, log, headers=["Host: shop.example"]) as fetched:
        append(log, at("blog.example", 1, "/"), at("www.shop.example", 2, "/docs?topic=start"))
        warmed(fetched, origin.url + "/docs?topic=next")
        time.sleep(0.2)
    assert "/pricing" not in origin.targets


def test_it_follows_nginx_through_a_rotation(model, origin, following):
    with nginx_cache(origin) as cache, following(model, cache.url, cache.log) as fetched:
        cache.log.rename(cache.folder / "access.log.1")
        cache.process.send_signal(signal.SIGUSR1)
        wait_until(cache.log.exists, "the new log")
        fetch(cache.url + "/pricing", VISITOR)
        assert warmed(fetched, cache.url + "/docs?topic=start")


def test_its_own_requests_bots_and_fresh_urls_cause_no_fetch(model, origin, following, log):
    with following(model, origin.url, log) as fetched:
        append(log, line(1, "/", "forefetch/0.1"), line(2, "/", "Googlebot/2.1"), "not a log line\n")
        for person in range(3, 6):
            append(log, line(person, "/docs?topic=start"))
            warmed(fetched, origin.url + "/docs?topic=next")
            time.sleep(0.2)
    assert "/pricing" not in origin.targets
    assert origin.targets.count("/docs?topic=next") == 1


def test_a_copy_that_visitors_keep_asking_for_is_refreshed_once_it_has_expired(model, origin, following):
    origin.answers["/"] = origin.answers["/pricing"] = [(200, {"Cache-Control": "max-age=2"}, b"page")]

    def refreshes():
        return [a for a in origin.asked if a.target == "/" and "forefetch" in a.headers["user-agent"]]

    def visit(people=iter(range(10**6))):  # noqa: B008
        fetch(cache.url + "/", VISITOR, client=f"127.0.0.{2 + next(people) % 250}")
        time.sleep(0.4)
        return len(refreshes()) >= 2

    with nginx_cache(origin) as cache, following(model, cache.url, cache.log):
        wait_until(visit, "two refreshes")
    first, second = refreshes()[:2]
    assert second.time - first.time > 1.9


def test_one_look_at_a_route_tells_its_lifetime(model, replay):
    assert replay(model, [line(person, "/about") for person in range(30)]).count("/about") == 1


def test_the_budget_holds_when_nobody_asks_for_what_it_warms(origin, following, log):
    pairs = [(f"/from/{number}", f"/to/{number}") for number in range(150)]
    rows = [
        request(100 * person + 10 * step, person, url)
        for person in range(1500)
        for step, url in enumerate(pairs[person % 150])
    ]
    model = forefetch.train(table(rows), keep_bots=True)
    with following(model, origin.url, log, settings=PolicySettings(max_extra="10%")) as fetched:
        for person, (url, _) in enumerate(pairs):
            append(log, line(person, url))
            time.sleep(0.015)
        wait_until(lambda: fetched, "a fetch")
        time.sleep(0.5)
    assert len(fetched) <= 10 + 64 + 0.1 * len(pairs)  # an opening credit, and sure guesses' overdraft


@pytest.mark.parametrize(("least", "topics"), [("40%", ["start"]), ("10%", ["next", "start"])])
def test_unlikely_guesses_can_be_ignored(origin, following, log, least, topics):
    model = forefetch.train(table(visits({"/": {"/docs?topic=start": 0.7, "/docs?topic=next": 0.2}})))
    with following(model, origin.url, log, limits=WarmLimits(rate=100, min_probability=least)) as fetched:
        append(log, line(1, "/"))
        for topic in topics:
            warmed(fetched, f"{origin.url}/docs?topic={topic}")
        time.sleep(0.3)
    assert sorted(origin.targets) == [f"/docs?topic={topic}" for topic in topics]


def test_it_takes_up_a_replaced_model_and_outlives_a_broken_one(
    model, origin, following, log, tmp_path, caplog
):
    path = tmp_path / "model.ff"
    model.save(path)
    with following(path, origin.url, log) as fetched:
        path.write_bytes(b"half a copy")
        wait_until(lambda: caplog.records[-1].levelname == "WARNING", "a warning")
        forefetch.train(table(visits({"/": {"/sale": 0.9}})), keep_bots=True).save(path)
        wait_until(lambda: "Switched" in caplog.text, "the new model")
        append(log, line(1, "/"))
        assert warmed(fetched, origin.url + "/sale")


def test_health_and_metrics_are_served_on_request(model, origin, following, log):
    origin.answers["/docs?topic=next"] = [(200, {"Cache-Control": "no-store"}, b"")]
    admin = f"http://127.0.0.1:{(port := free_port())}"
    with following(model, origin.url, log, admin=str(port)) as fetched:
        append(log, line(1, "/docs?topic=start"))
        warmed(fetched, origin.url + "/docs?topic=next")
        assert json.loads(fetch(admin + "/health").body) == {"status": "ok", "warming": "on"}
        metrics = fetch(admin + "/metrics").body.decode()
    assert "forefetch_warmer_lines_total 1.0" in metrics
    assert 'forefetch_warmer_reasons_total{reason="the answer is private or no-store"} 1.0' in metrics


def test_referrers_settle_which_encodings_visitors_ask_for(model, origin, following, log):
    origin.answers["/docs?topic=next"] = VARYING
    with following(model, origin.url, log, headers=["Host: shop.example"]) as fetched:
        append(log, line(1, "/docs?topic=start").replace('"-"', '"http://shop.example/pricing"'))
        warmed(fetched, origin.url + "/docs?topic=next")
    assert {asked.headers["accept-encoding"] for asked in origin.asked} == {"gzip, deflate"}


def test_a_page_that_only_a_signed_in_user_gets_is_never_warmed(origin, following, log):
    def signed_in(person, url):
        return line(person, url).replace(" - - ", f" - user{person} ")

    with following(Model(), origin.url, log, predictor="markov") as fetched:
        for person in range(20):
            append(log, signed_in(person, "/team"), signed_in(person, "/team/plan"))
            append(log, line(person + 100, "/"), line(person + 100, "/news").replace("\n", " cache=BYPASS\n"))
        append(log, line(50, "/team"))
        time.sleep(0.5)
        append(log, line(51, "/"))
        warmed(fetched, origin.url + "/news")
    assert "/team/plan" not in origin.targets


def test_neither_one_visitors_flood_nor_an_action_is_fetched_for_others(model, origin, following, log):
    with following(model, origin.url, log) as fetched:
        append(log, *[line(1, "/about"), line(1, "/mine")] * 1000)
        for person in range(2, 60):
            append(log, line(person, "/about"), line(person, "/vote?id=1"), line(person, "//other.example/a"))
        time.sleep(0.5)
        append(log, line(99, "/about"), line(98, "/vote?id=1"), line(97, "/docs?topic=start"))
        warmed(fetched, origin.url + "/docs?topic=next")
        time.sleep(0.3)
    assert not {"/mine", "/vote?id=1", "//other.example/a", "/a"} & set(origin.targets)


def test_the_command_reads_a_pipe_to_its_end_in_any_locale(model_file, origin, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    command = [*COMMAND, "warm", model_file, "--site", origin.url, "--follow", "-", "--dry-run"]
    done = subprocess.run(
        command, input=line(1, "/docs?topic=start"), capture_output=True, text=True, timeout=300
    )
    assert (done.stdout.split()[:1], origin.targets) == ([origin.url + "/docs?topic=next"], []), done.stderr


def test_a_forwarded_for_field_names_the_visitor(model, origin, following, log):
    behind_a_balancer = line(1, "/docs?topic=start").replace("198.51.100.1", "10.0.0.1").rstrip()
    with following(model, origin.url, log) as fetched:
        append(log, behind_a_balancer + ' cache=HIT type="text/html" xff="192.0.2.7" host=shop.example\n')
        assert warmed(fetched, origin.url + "/docs?topic=next")


def test_the_command_ends_on_a_signal_with_its_summary(model_file, origin, log):
    command = [*COMMAND, "warm", model_file, "--site", origin.url, "--follow", log, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Following" in said for said in process.stderr)
            append(log, line(1, "/docs?topic=start"))
            wait_until(lambda: origin.targets, "a fetch")
        finally:
            process.terminate()
        summary = json.loads(process.stdout.read())
    assert (process.returncode, summary["lines"]) == (0, 1)
