"""The control group and the timing beacon, in Chromium."""

import re
from dataclasses import replace
from urllib.parse import parse_qsl

import polars as pl
import pytest

import forefetch
from forefetch import UsageError
from forefetch.browser.rules.tiers import Tiers
from forefetch.traffic.prepare import prepare
from tests import servers
from tests.browser.hosting import (
    BEACON,
    SERVERS,
    TIMING,
    behind_nginx,
    deployed,
    hover_until_fetched,
    prefetched,
    was_prefetched,
    write,
)
from tests.servers import fetch, wait_until
from tests.sites import BROWSER, OPEN_SHOP, crawled, plan_of, running_origin, table, visits

LINKS = (
    '<h1>A page</h1><p><a id="pricing" href="/pricing">Pricing</a><p><a id="about" href="/about">About</a>'
)
PAGE = (BEACON + LINKS).encode()
STRICT = {"Content-Security-Policy": "default-src 'self'", "Cache-Control": "no-cache"}


@pytest.fixture
def site():
    with running_origin(0.3) as origin:
        origin.answer = lambda target: (200, STRICT, PAGE)
        yield origin


def join(page, group):
    """Settle the draw that the script would make."""
    page.add_init_script(f"localStorage.forefetch ??= {1000 if group == 'rules' else 999}")


def group_of(page):
    return page.wait_for_selector("html[data-forefetch]", state="attached").get_attribute("data-forefetch")


def beacons(server):
    lines = [line for line in server.logged() if "/.forefetch/timing" in line]
    return [dict(parse_qsl(re.search(r"timing\?(\S*)", line)[1])) | {"line": line} for line in lines]


@pytest.mark.parametrize(
    ("against", "group", "fetched"),
    [
        ("nothing", "control", set()),
        ("plain", "plain", {"/about"}),
        ("plain", "rules", {"/pricing", "/about"}),
    ],
)
def test_each_group_reports_what_the_browser_timed(page, model_file, out, site, against, group, fetched):
    join(page, group)
    with deployed("nginx", model_file, out, site, control="10%", against=against) as server:
        page.goto(server.url + "/?utm_source=secret")
        assert group_of(page) == group
        page.hover("#about")
        page.wait_for_timeout(1200)
        assert set(prefetched(site)) == fetched
        page.click("#pricing", delay=50)
        page.wait_for_url("**/pricing")
        assert group_of(page) == group
        page.wait_for_timeout(300)
        page.click("h1")
        ttfb = page.evaluate(TIMING)["ttfb"]
        first, second = wait_until(lambda: len(seen := beacons(server)) == 2 and seen, "two beacons")
    assert list(second) == ["group", "ttfb", "lcp", "prefetched", "share", "url", "tier", "line"]
    assert (first["url"], first["prefetched"], first["tier"]) == ("/", "0", "none")
    assert (second["group"], second["share"], second["url"]) == (group, "0.1", "/pricing")
    assert second["prefetched"] == str(int(bool(fetched)))
    # A press sets off the hover rule too, and Chromium names that.
    assert second["tier"] == {"rules": "immediate", "plain": "moderate", "control": "none"}[group]
    assert int(second["ttfb"]) == pytest.approx(ttfb, abs=1)
    assert int(second["lcp"]) > int(second["ttfb"])
    assert '" 204 ' in first["line"]
    assert "secret" not in first["line"]
    assert page.context.cookies() == []


def test_where_all_links_are_eager_the_plain_group_still_waits_for_a_hover(page, out, origin):
    plan = plan_of(visits(), control=0.1, against="plain")
    write(replace(plan, tiers=Tiers(plan.tiers.next_pages.clear(), all_eager=True)), "nginx", out)
    origin.body = PAGE
    with behind_nginx(out, origin) as server:
        for group, draw, url, tier in [
            ("plain", 0, "/about", "moderate"),
            ("rules", 9999, "/pricing", "eager"),
        ]:
            page.goto(server.url + "/forefetch/beacon.js")
            page.evaluate(f"localStorage.forefetch = {draw}")
            page.goto(server.url + "/")
            assert group_of(page) == group
            origin.asked.clear()
            hover_until_fetched(page, origin, url)
            tags = {asked.headers.get("sec-speculation-tags") for asked in origin.asked} - {None}
            assert tags == {f'"forefetch-{tier}"'}


@pytest.mark.parametrize(
    "disguise",
    ["delete RegExp.escape", "Object.defineProperty(navigator, 'userAgent', {value: 'Safari/605'})"],
)
def test_a_browser_that_cannot_follow_the_rules_takes_no_part(page, out, origin, disguise):
    write(plan_of(visits(), control=0.1, against="plain"), "nginx", out)
    page.add_init_script(disguise)
    origin.body = PAGE
    with behind_nginx(out, origin) as server:
        page.goto(server.url + "/")
        assert page.evaluate("[localStorage.length, document.documentElement.attributes.length]") == [0, 0]
        page.click("#about", delay=50)
        page.wait_for_url("**/about")
        assert (prefetched(origin), beacons(server)) == ([], [])


def test_a_beacon_holds_no_query_and_is_not_lost_by_waiting_for_the_rule_file(page, out, origin):
    write(plan_of(visits(), control=0.1, max_extra=1), "nginx", out)
    join(page, "rules")
    origin.body = (BEACON + '<a href="/docs?topic=start">Docs</a>').encode()
    with behind_nginx(out, origin) as server:
        page.goto(server.url + "/pricing")
        wait_until(lambda: "topic=start" in "".join(server.logged()), "the prefetch")
        page.add_init_script("PerformanceObserver.prototype.observe = window.setTimeout = () => {}")
        page.click("a")
        page.wait_for_url("**/docs?topic=start")
        assert "/used" not in "".join(server.logged())
        page.goto("about:blank")
        wait_until(lambda: re.search(r"/used\?ttfb=\d+ ", "".join(server.logged())), "the beacon")
        # Playwright's user agent ends with the page.
        log = forefetch.read(server.log).with_columns(agent=pl.lit(BROWSER))
        used = prepare(log).prefetches.drop_nulls("ttfb")
    assert used.select("url", "used", "round_trip").rows() == [("/docs?topic=start", True, None)]


def test_visitors_land_in_both_groups_and_stay_there_behind_a_cache(browser, model_file, out, origin):
    origin.body = PAGE
    with (
        deployed("nginx", model_file, out, origin, control=0.5) as server,
        servers.varnish(server.port, log=False) as cache,
    ):
        groups = set()
        for _ in range(25):
            with browser.new_context(user_agent=BROWSER) as context:
                page, own = context.new_page(), set()
                for path in ("/", "/about", "/"):
                    page.goto(cache.url + path)
                    own.add(group_of(page))
            assert len(own) == 1
            if len(groups := groups | own) == 2:
                break
    assert groups == {"rules", "control"}
    assert origin.targets.count("/") == 1


def test_going_back_and_hidden_tabs_are_left_out(page, model_file, out, site):
    join(page, "control")
    with deployed("nginx", model_file, out, site, control="10%") as server:
        for path in ("/", "/about"):
            page.goto(server.url + path)
            group_of(page)
        page.go_back()
        group_of(page)
        page.click("h1")
        # Automation keeps every tab visible, so this one only says that it is hidden.
        page.add_init_script("Object.defineProperty(document, 'hidden', {value: location.pathname == '/x'})")
        for path in ("/x", "/pricing"):
            page.goto(server.url + path)
            group_of(page)
            page.click("h1")
        wait_until(lambda: any(beacon["url"] == "/pricing" for beacon in beacons(server)), "the last beacon")
        assert [beacon["url"] for beacon in beacons(server)] == ["/", "/about", "/pricing"]


@pytest.mark.parametrize("name", SERVERS[1:])
def test_every_server_runs_the_experiment(browser, model_file, out, site, name):
    with deployed(name, model_file, out, site, control="10%") as server:
        answer = fetch(server.url + "/.forefetch/timing?group=rules&ttfb=1")
        assert (answer.status, answer.headers["Cache-Control"]) == (204, "no-store")
        assert_only_the_rules_group_prefetches(browser, server, "immediate")


@pytest.mark.parametrize("target", ["speculation", "headers"])
def test_static_hosts_run_it_too(browser, out, target):
    forefetch.export(forefetch.train(table(crawled(visits(OPEN_SHOP)))), target, out, control="10%")
    loader, header = '<script src="/forefetch/forefetch.js" async></script>', ""
    if target == "headers":  # nginx stands in for the host, with the header of the block for /
        value = re.search(r"^/\n  Speculation-Rules: (.*)", (out / "_headers").read_text(), re.MULTILINE)[1]
        loader, header = "", f"add_header Speculation-Rules '{value}';"
    for name in ("index.html", "pricing"):
        (out / name).write_text(loader + PAGE.decode())
    rules = "location /forefetch/rules/ { types { } default_type application/speculationrules+json; }"
    with servers.nginx(f'root "{out}"; default_type text/html; {header} {rules}') as server:
        assert_only_the_rules_group_prefetches(browser, server, None)
        assert '" 200 ' in beacons(server)[0]["line"]


def assert_only_the_rules_group_prefetches(browser, server, tier):
    for group in ("rules", "control"):
        with browser.new_context(user_agent=BROWSER) as context:
            join(page := context.new_page(), group)
            page.goto(server.url + "/")
            assert group_of(page) == group
            page.wait_for_timeout(500)
            with page.expect_request(re.compile(f"/timing\\?group={group}&")):
                page.click("h1")
            page.click("#pricing", delay=100)
            page.wait_for_url("**/pricing")
            assert was_prefetched(page) == (group == "rules")
            group_of(page)
            with page.expect_request(re.compile("/timing.*pricing")) as sent:
                page.click("h1")
            assert dict(parse_qsl(sent.value.url)).get("tier") == (tier if group == "rules" else "none")


@pytest.mark.parametrize(
    ("target", "control"), [("nginx", "100%"), ("nginx", "10"), ("nginx", "-1%"), ("urls", "10%")]
)
def test_an_experiment_needs_rules_and_two_groups(model, out, target, control):
    with pytest.raises(UsageError):
        forefetch.export(model, target, out, control=control)
    assert not out.exists()


@pytest.mark.parametrize(("against", "control"), [("plain", "0"), ("eager", "50%")])
def test_the_control_group_gets_nothing_or_the_plain_rule(model, out, against, control):
    with pytest.raises(UsageError, match="against"):
        forefetch.export(model, "nginx", out, control=control, against=against)
    with pytest.raises(UsageError, match="against"):
        forefetch.serve("http://127.0.0.1:1", control=control, against=against)


def test_the_proxy_has_no_control_group_without_rules():
    with pytest.raises(UsageError, match="--speculation-rules"):
        forefetch.serve("http://127.0.0.1:1", control="10%")
