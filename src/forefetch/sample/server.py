"""The imaginary shop behind a slow origin, on a port for each choice of rules and for the experiment."""

import asyncio
import json
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from forefetch.browser import exchanges, published
from forefetch.browser.published import HOVER_PATH, PERSONAL_PATH, TIMING_PATH, PublishedRules
from forefetch.browser.rules import documents
from forefetch.experiment.measuring import measure
from forefetch.report.analysis import REPORT_NAME, Analysis
from forefetch.report.figures import metric_headings, metric_rows
from forefetch.sample import shop
from forefetch.sample.responses import DAY, ORIGIN_SECONDS, TEMPLATES, ShopRequest, line_of, respond
from forefetch.sample.visits import BROWSERS, CONTROL, DAYS, EXPERIMENT_NAME, FIRST_DAY
from forefetch.service.ports import bound, url_of

_VIEWER = "198.19.3.1"
_PLAIN_RULE = {
    "where": {"and": [{"href_matches": "/*"}, {"not": {"href_matches": [shop.LOGOUT, f"{shop.CART}/*"]}}]},
    "eagerness": "moderate",
}
_PLAIN_RULES = PublishedRules(
    dict.fromkeys((HOVER_PATH, PERSONAL_PATH), json.dumps({"prefetch": [_PLAIN_RULE]})),
    default=f'"{HOVER_PATH}"',
)


class ExperimentPage:
    """The page on the experiment, where the viewer's own clicks join the generated log."""

    def __init__(self, log: Path) -> None:
        self._log, self._began = log, time.monotonic()
        self._views: deque[list[str]] = deque(maxlen=8)

    def log(self, target: URL, is_prefetch: bool) -> None:
        """Add one of the viewer's requests to the end of the log."""
        when = (FIRST_DAY + DAYS) * DAY + time.monotonic() - self._began
        request = ShopRequest(when, _VIEWER, BROWSERS[0], str(URL(str(target))), is_prefetch=is_prefetch)
        with self._log.open("a", encoding="ascii", newline="\n") as file:
            file.write(line_of(request) + "\n")
        if target.path == TIMING_PATH:
            said = target.query
            times = [f"{said[name]} ms" if name in said else "" for name in ("ttfb", "lcp")]
            prefetched = "yes" if said.get("prefetched") == "1" else "no"
            self._views.appendleft([said.get("url", ""), said.get("group", ""), prefetched, *times])

    def render(self, signed_in: bool) -> str:
        result = measure(self._log)
        return TEMPLATES.get_template("experiment.html").render(
            shop=shop,
            signed_in=signed_in,
            views=self._views,
            result=result,
            log=self._log,
            headings=metric_headings(result),
            rows=metric_rows(result),
        )


class Addresses(NamedTuple):
    prefetching: str
    plain: str
    report: str
    hover_rule: str
    experiment: str


class DemoServer:
    """Takes its ports at once, so that a busy one is reported before the analysis and not after it."""

    def __init__(self, listen: str) -> None:
        first = bound(listen)
        self._sockets = [first, *(bound(f"[{first.getsockname()[0]}]:0") for _ in range(3))]

    def run(self, analysis: Analysis, ready: Callable[[Addresses], None]) -> None:
        """Serve until interrupted."""
        asyncio.run(self._serve(analysis, ready))

    async def _serve(self, analysis: Analysis, ready: Callable[[Addresses], None]) -> None:
        report, plan = analysis.report_file.read_text(encoding="utf-8"), analysis.findings.plan
        with_control = replace(plan, options=replace(plan.options, control=CONTROL))
        experiment = ExperimentPage(analysis.report_file.with_name(EXPERIMENT_NAME))
        sites = [
            _Site("With forefetch's rules", documents.publish(plan), report),
            _Site("Without prefetching", PublishedRules(), report),
            _Site("With the plain hover rule", _PLAIN_RULES, report),
            _Site("In neither group", documents.publish(with_control), report, experiment),
        ]
        async with AsyncExitStack() as stack:
            for site, listening in zip(sites, self._sockets, strict=True):
                await _start(site, listening, stack)
            ours, plain, hover, trial = (f"{url_of(listening)}/" for listening in self._sockets)
            ready(Addresses(ours, plain, ours + REPORT_NAME, hover, f"{trial}experiment"))
            await asyncio.Event().wait()


class _Site:
    def __init__(
        self, side: str, rules: PublishedRules, report: str, experiment: ExperimentPage | None = None
    ) -> None:
        self._rules, self._report, self._experiment = rules, report, experiment
        self._stopwatch = TEMPLATES.get_template("stopwatch.html").render(
            side=side, experiment=experiment is not None, beacon=published.BEACON_SCRIPT
        )

    async def answer(self, request: web.Request) -> web.Response:
        signed_in = shop.SESSION in request.cookies
        if request.path == f"/{REPORT_NAME}":
            return web.Response(text=self._report, content_type="text/html")
        if path := self._rules.file_for(request.path, "member" if signed_in else "pointer"):
            kind = "text/javascript" if path == published.BEACON_SCRIPT else published.RULES_TYPE
            headers = {"Cache-Control": published.RULES_CACHE_CONTROL}
            return web.Response(text=self._rules.files[path], content_type=kind, headers=headers)
        if self._experiment and request.path == "/experiment":
            return web.Response(text=self._experiment.render(signed_in), content_type="text/html")
        if self._experiment and request.path in (published.TIMING_PATH, *shop.pages()):
            self._experiment.log(request.rel_url, is_prefetch="Sec-Purpose" in request.headers)
        if request.path in (published.TIMING_PATH, published.USED_PATH):
            return web.Response(status=204)
        return await self._from_origin(request, signed_in)

    async def _from_origin(self, request: web.Request, signed_in: bool) -> web.Response:
        status, content_type, body, location = respond(request.path, signed_in, request.method)
        response = web.Response(status=status, headers={"Content-Type": content_type})
        if location:
            response.headers["Location"] = location
        elif request.path in shop.pages():
            await asyncio.sleep(ORIGIN_SECONDS)
            body = body.replace(b"<body>", f"<body>{self._stopwatch}".encode())
            if rules := self._rules.header(request.path):
                response.headers["Speculation-Rules"] = rules
        else:
            response.headers["Cache-Control"] = "max-age=600"
        if (request.method, request.path) == ("POST", shop.LOGIN):
            response.set_cookie(shop.SESSION, "1", httponly=True)
            response.headers["Clear-Site-Data"] = exchanges.DROP
        elif request.path == shop.LOGOUT:
            response.del_cookie(shop.SESSION)
        response.body = body
        return response


async def _start(site: _Site, listening: socket.socket, stack: AsyncExitStack) -> None:
    application = web.Application()
    application.router.add_get("/{path:.*}", site.answer)
    application.router.add_post(shop.LOGIN, site.answer)
    runner = web.AppRunner(application, shutdown_timeout=ORIGIN_SECONDS)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.SockSite(runner, listening).start()
