"""The step that advises stale-while-revalidate, and its lines in real caches."""

import re
import time

import pytest

import forefetch
from forefetch.report.steps import stale_configuration
from tests import servers
from tests.proxy.rig import Origin
from tests.report.logs import client, seldom_read, viewers
from tests.traffic.building import hit, table

NAME = "stale-while-revalidate"


def test_the_age_of_a_stale_answer_counts_from_the_expiry():
    log = table(*(hit(n * 100, "/", None, client(n)) for n in range(50)))
    run = forefetch.simulate(log, NAME, "1GB", origin=forefetch.Origin(lifetime=60, stale_window=60)).runs
    assert (run["stale_answers"][0], run["mean_stale_age"][0]) == (10, pytest.approx(40))


def test_it_is_a_step_where_nothing_foretells_a_request(analyze):
    analysis = analyze(table(*seldom_read()))
    step, run = analysis.answer.plan.step(NAME), analysis.to_dict()["stale"]
    assert step.saved_ms > analysis.answer.plan.step("proxy").saved_ms
    assert f"{run['stale_answers'] / run['requests']:.0%} are stale" in step.cost
    assert 0 < run["mean_stale_age"] < run["window"]
    assert "set beresp.grace" in analysis.report_file.read_text("utf-8")


def test_it_is_no_step_where_prefetching_does_better(analyze):
    assert analyze(table(*viewers())).answer.plan.step(NAME) is None


@pytest.mark.parametrize(("expired", "advised"), [("EXPIRED", True), ("STALE", False)])
def test_it_is_no_step_for_a_cache_that_does_it_already(analyze, expired, advised):
    rows, fetched = seldom_read(), {}
    for row in rows:
        fresh = row["time"] - fetched.get(row["url"], 0) < 600
        row["cache_status"] = "HIT" if fresh else expired
        fetched |= {} if fresh else {row["url"]: row["time"]}
    assert bool(analyze(table(*rows)).answer.plan.step(NAME)) == advised


def nginx(origin, lines):
    site = f"location / {{ proxy_pass {origin.url}; proxy_cache all;\n{lines['nginx']}\n}}"
    return servers.nginx(site, http="proxy_cache_path cache keys_zone=all:1m;")


def varnish(origin, lines):
    # Its default grace of ten seconds would pass this test without the lines.
    return servers.varnish(
        origin.server_port, vcl=lines["Varnish"], log=False, options=["-p", "default_grace=0"]
    )


def fresh_for_a_second(cache, lines):
    """The origin's header, with what the lines ask it to add."""
    asked = re.findall(r"origin add (\S+)", lines["nginx" if cache is nginx else "Varnish"])
    return {"Cache-Control": ", ".join(["max-age=1", *asked])}


@pytest.mark.parametrize("cache", [nginx, varnish])
def test_with_the_lines_an_expired_copy_answers_and_is_then_renewed(cache):
    lines = stale_configuration(1, 600)
    with Origin().serving() as origin, cache(origin, lines) as server:
        origin.answers(fresh_for_a_second(cache, lines), b"old")
        servers.fetch(server.url + "/")
        origin.answers(body=b"new")
        time.sleep(2.1)  # nginx counts in whole seconds
        assert servers.fetch(server.url + "/").body == b"old"
        servers.wait_until(lambda: servers.fetch(server.url + "/").body == b"new", "the new copy", timeout=20)


def test_with_the_lines_nginx_gives_up_the_copy_of_a_page_that_has_become_private():
    lines = stale_configuration(1, 1)
    with Origin().serving() as origin, nginx(origin, lines) as server:
        origin.answers(fresh_for_a_second(nginx, lines), b"old")
        servers.fetch(server.url + "/")
        origin.answers({"Cache-Control": "private"}, b"new")
        servers.wait_until(lambda: servers.fetch(server.url + "/").body == b"new", "the new page", timeout=20)
