"""The demo's page on the experiment, where the viewer's own clicks join the generated log."""

import time
from collections import deque
from pathlib import Path

from yarl import URL

from forefetch.browser.published import TIMING_PATH
from forefetch.experiment.measuring import measure
from forefetch.report.tables import METRIC_HEADINGS, metric_rows
from forefetch.sample import shop
from forefetch.sample.experiment import DAYS, FIRST_DAY
from forefetch.sample.log_lines import DAY, ShopRequest, line_of
from forefetch.sample.responses import TEMPLATES
from forefetch.sample.visits import BROWSERS

_VIEWER = "198.19.3.1"


class ExperimentPage:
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
            headings=METRIC_HEADINGS,
            rows=metric_rows(result),
        )
