"""From clicks in Chromium, through nginx's log, to the result."""

from statistics import mean

import pytest

import forefetch
from forefetch.experiment.result import FEWEST_VISITORS
from tests.browser.hosting import BEACON, TIMING, deployed
from tests.servers import wait_until
from tests.sites import BROWSER, running_origin

PAGE = f'{BEACON}<h1>A page</h1><a id="pricing" href="/pricing">Pricing</a>'.encode()


def visit(context, url):
    """A visitor's group, which is left to chance, and the browser's own times to the first byte."""
    page = context.new_page()
    page.goto(url)
    group = page.wait_for_selector("html[data-forefetch]", state="attached").get_attribute("data-forefetch")
    times = [page.evaluate(TIMING)["ttfb"]]
    page.wait_for_timeout(400 * (group == "rules"))
    page.click("#pricing")
    page.wait_for_url("**/pricing")
    with page.expect_response("**/timing?*pricing*"):
        page.click("h1")
    return group, [*times, page.evaluate(TIMING)["ttfb"]]


def test_measure_finds_the_gain_that_the_browser_timed(browser, model_file, out, tmp_path):
    timed = {"rules": [], "control": []}
    with running_origin(0.3) as origin, deployed("nginx", model_file, out, origin, control="50%") as server:
        origin.body, views = PAGE, 0
        while min(map(len, timed.values())) < 2 * FEWEST_VISITORS:
            with browser.new_context(user_agent=f"{BROWSER} Edg/130.0.0.{views}") as context:
                group, times = visit(context, server.url)
            timed[group] += times
            views += len(times)
        wait_until(lambda: sum("/timing?" in line for line in server.logged()) == views, "every beacon")
        (log := tmp_path / "access.log").write_text("\n".join(server.logged()) + "\n")
    result = forefetch.measure(log)
    found = result.metrics.filter(name="ttfb", statistic="mean").row(0, named=True)
    gain = mean(timed["rules"]) - mean(timed["control"])
    assert gain < -50
    assert found["low"] <= gain <= found["high"]
    # The longest few times are capped, and on a busy machine those can be far out.
    assert found["difference"] == pytest.approx(gain, abs=5 + 0.25 * (found["high"] - found["low"]))
    assert (result.rules.views, result.control.views) == (len(timed["rules"]), len(timed["control"]))
    assert (result.rules.prefetched, result.control.prefetched) == (0.5, 0)
