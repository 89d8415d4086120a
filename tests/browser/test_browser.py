"""Headless Chromium in front of real nginx, with an origin that takes 300 ms."""

import re
import subprocess

import forefetch
from forefetch.traffic.prepare import prepare
from tests import servers
from tests.browser.hosting import BEACON, behind_nginx, was_prefetched, write
from tests.servers import wait_until
from tests.sites import OPEN_SHOP, plan_of, running_origin, visits
from tests.support import program

LINKS = {
    "pricing": "/pricing",
    "about": "/about",
    "docs": "/docs?topic=start",
    "logout": "/logout",
    "unseen": "/x?do=7",
}
PAGE = "".join(f'<p><a id="{name}" href="{url}">{name} link</a>' for name, url in LINKS.items())


def logged(server, target):
    return [line for line in server.logged() if re.search(f'"GET {re.escape(target)}[ &]', line)]


def test_a_predicted_click_is_instant_and_nothing_unapproved_is_fetched(page, out):
    write(plan_of(visits(), max_extra=1), "nginx", out)
    with running_origin(0.3, PAGE.encode()) as origin, behind_nginx(out, origin) as server:
        strict = {"Content-Security-Policy": "default-src 'self'", "Cache-Control": "no-cache"}
        origin.answers["/"] = [(200, strict, PAGE.encode())]
        page.goto(server.url + "/")
        wait_until(lambda: logged(server, "/pricing"), "the prefetch")
        assert "/about" not in origin.targets
        for name in ("logout", "unseen", "about"):
            page.hover(f"#{name}")
            page.wait_for_timeout(600)
        wait_until(lambda: logged(server, "/about"), "the prefetch on hover")
        page.click("#pricing")
        page.wait_for_url("**/pricing")
        assert was_prefetched(page)
        wait_until(lambda: "/docs?topic=start" in origin.targets, "the next page's own rules")
        assert set(origin.targets) - {"/favicon.ico"} == {"/", "/pricing", "/about", "/docs?topic=start"}
        assert origin.targets.count("/pricing") == 1


def test_the_script_does_the_same_on_a_host_that_sends_no_headers(page, out):
    write(plan_of(visits(OPEN_SHOP)), "speculation", out)
    loader = '<script src="/forefetch/forefetch.js" nonce="abc" async></script>'
    for name in ("index.html", "pricing", "about"):
        (out / name).write_text(loader + PAGE)
    policy = "script-src 'nonce-abc'"
    site = f'root "{out}"; default_type text/html; add_header Content-Security-Policy "{policy}";'
    with servers.nginx(site) as server:
        page.goto(server.url + "/?utm_source=news")
        wait_until(lambda: logged(server, "/pricing"), "the prefetch")
        for name in ("unseen", "about"):
            page.hover(f"#{name}")
            page.wait_for_timeout(600)
        wait_until(lambda: logged(server, "/about"), "the prefetch on hover")
        page.click("#pricing")
        page.wait_for_url("**/pricing")
        assert was_prefetched(page)
        assert not logged(server, "/x?do=7")


def test_a_prerendered_page_is_shown_and_reports_itself_only_then(out):
    """Chromium runs by itself and the page does the clicking, as automation can turn prerendering off."""
    write(plan_of(visits(), prerender=True, control=0.1), "nginx", out)
    click = (
        "<script>setInterval(async () => (await fetch('/go')).status == 204 && pricing.click(), 200)</script>"
    )
    in_rules_group = "<script>localStorage.forefetch = 9999</script>"
    ran = "<p>Pricing<script>fetch('/ran?early=' + document.prerendering)</script>"
    timing = r"timing\?group=rules&ttfb=(\d+)\S*&prefetched=1\S*url=%2Fpricing"
    with running_origin() as origin, behind_nginx(out, origin) as server:
        origin.answers["/"] = [(200, {}, (in_rules_group + BEACON + PAGE + click).encode())]
        origin.answers["/pricing"] = [(200, {}, (BEACON + ran).encode())]
        origin.answers["/go"] = [(200, {"Cache-Control": "no-store"}, b"")]
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-port=0"]
        flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        command = [program("chromium"), *flags, f"--user-data-dir={out.parent / 'profile'}", server.url + "/"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as chromium:
            try:
                wait_until(lambda: logged(server, "/ran?early=true"), "the prerender", timeout=60)
                assert not logged(server, "/.forefetch/used?url=%2Fpricing")
                origin.answers["/go"] = [(204, {}, b"")]
                wait_until(lambda: logged(server, "/.forefetch/used?url=%2Fpricing"), "the beacon")
                (timed,) = wait_until(lambda: re.findall(timing, "".join(server.logged())), "its timing")
                assert timed == "0"  # from activation, which came after the first byte
            finally:
                chromium.terminate()
        assert origin.targets.count("/pricing") == 1


def test_the_log_of_a_real_visit_shows_used_against_wasted(page, out):
    write(plan_of(visits(), max_extra=1), "nginx", out)
    with running_origin(body=(BEACON + PAGE).encode()) as origin, behind_nginx(out, origin) as server:
        page.goto(server.url + "/")
        wait_until(lambda: logged(server, "/pricing"), "the prefetch")
        page.wait_for_timeout(1100)
        page.click("#pricing")
        wait_until(lambda: logged(server, "/.forefetch/used?url=%2Fpricing"), "the beacon")
        wait_until(lambda: logged(server, "/docs?topic=start"), "the second prefetch")
        log = forefetch.read(server.log)
        page.reload()
        page.go_back()
        page.goto(server.url + "/about")
        assert len([line for line in server.logged() if "/.forefetch/used" in line]) == 1
        traffic = prepare(log)
    assert (traffic.prefetch_use.used, traffic.prefetch_use.wasted) == (1, 1)
    assert traffic.prefetches.select("tier", "used").rows() == [("immediate", True), ("immediate", False)]
    assert traffic.prefetches.filter("used").select("ttfb", "round_trip").null_count().row(0) == (0, 0)
    clicked = traffic.requests.filter("click")
    assert [traffic.items["url"].gather(clicked[end]).to_list() for end in ("source", "item")] == [
        ["/"],
        ["/pricing"],
    ]
