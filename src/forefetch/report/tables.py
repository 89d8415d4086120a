"""Headings, names and rows that the terminal, the report's tables and its charts share."""

from typing import TYPE_CHECKING

from forefetch.report.figures import milliseconds, percent

if TYPE_CHECKING:
    from forefetch.browser.rules.estimate import Choice, Estimate
    from forefetch.experiment.result import Measurement

WAIT_HEADINGS = ["with", "wait per click", "saved per click", "interval", "more page requests"]
METRIC_HEADINGS = ["time to", "", "without rules", "with rules", "difference", "95% interval"]
ROUTE_HEADINGS = ["route", "time to", "views", "mean", "95% interval", "median", "75th percentile"]

_NAMES = {"nothing": "nothing", "hover": "the plain hover rule", "forefetch": "these rules"}
_METRICS = {"ttfb": "first byte", "lcp": "largest paint"}
_STATISTICS = {"mean": "mean", "median": "median", "p75": "75th percentile"}
POLICY_NAMES = {
    "gdsf": "a plain cache",
    "warmer": "a cache and the warmer",
    "forefetch": "the proxy",
    "refresh-ahead": "refresh-ahead",
    "stale-while-revalidate": "stale-while-revalidate",
}
POLICY_MEANINGS = {
    "lru": "Drops what was used longest ago, as most caches do.",
    "gd-size": "Drops large files first.",
    "gdsf": "Keeps what is small and often requested.",
    "predictive-gdsf": "Like gdsf, and also keeps what visitors are likely to ask for next.",
    "predictive-gdsf-prefetch": "The same, and fetches its likeliest guesses ahead.",
    "forefetch": "What the proxy runs: keeps and fetches by forecast, within a limit on extra requests.",
}
PREDICTOR_MEANINGS = {
    "popular": "the most requested URLs",
    "markov": "what most often followed the last URL",
    "cb1": "by a rule on the last request",
    **{f"cb{length}": f"by a rule on the last {length} requests" for length in range(2, 6)},
    "longest-match": "by the longest rule that fits",
    "most-confident": "by the surest rule that fits",
    "blend": "by the whole visit, trends and more, weighed together",
}


def wait_rows(estimate: "Estimate") -> list[tuple[str, ...]]:
    return [
        (
            _NAMES[choice.name],
            milliseconds(choice.wait_ms),
            milliseconds(choice.saved_ms),
            saved_interval(choice) if choice.saved_ms else "-",
            percent(choice.extra_requests),
        )
        for choice in estimate.choices
    ]


def saved_interval(choice: "Choice") -> str:
    return "{:,.0f} to {:,.0f} ms".format(*choice.saved_interval)


def metric_rows(result: "Measurement") -> list[list[str]]:
    return [
        [_METRICS[name], _STATISTICS[statistic], f"{control:,.0f} ms", f"{rules:,.0f} ms", *_change(*change)]
        for name, statistic, control, rules, *change in result.metrics.rows()
    ]


def route_rows(result: "Measurement") -> list[list[str]]:
    """For each route and metric, the differences that the rules make."""
    rows = []
    for (route, name, views), figures in result.routes.group_by(
        "route", "name", "views", maintain_order=True
    ):
        mean, median, high = (_change(*row) for row in figures.select("difference", "low", "high").rows())
        rows.append([route, _METRICS[name], f"{views:,}", *mean, median[0], high[0]])
    return rows


def _change(difference: float, low: float, high: float) -> tuple[str, str]:
    return f"{difference:+,.0f} ms", f"{low:+,.0f} to {high:+,.0f}"
