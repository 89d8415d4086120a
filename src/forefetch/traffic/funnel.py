"""How many requests are left after each stage, from the log's lines down to clicks by people."""

from collections.abc import Iterable

Funnel = dict[str, int]

LINES = "lines"
REQUESTS = "requests"
SUCCESSES = "GETs answered 200 or 304"
WITHOUT_OWN = "without forefetch's own"
WITHOUT_NAMED_BOTS = "without bots that say so"
WITHOUT_PREFETCHES = "without prefetches"
WITHOUT_PROGRAMS = "without players, apps and package managers"
PAGE_VIEWS = "page views"
CLICKS = "clicks"


def add_funnels(parts: Iterable[Funnel]) -> Funnel:
    """The funnel of a log whose parts were prepared with one profile."""
    total: Funnel = {}
    for part in parts:
        for stage, count in part.items():
            total[stage] = total.get(stage, 0) + count
    return total


def why_empty(funnel: Funnel) -> str:
    """One sentence on why no request, or no page view, is left."""
    stage = next((stage for stage, count in funnel.items() if count == 0), REQUESTS)
    if stage in (LINES, REQUESTS):
        return "The log holds no requests."
    if stage == SUCCESSES:
        return f"None of the log's {funnel[REQUESTS]:,} requests is a GET answered 200 or 304."
    if stage in (WITHOUT_OWN, WITHOUT_PREFETCHES):
        return "The log holds nothing but prefetches and bots."
    if stage == WITHOUT_PROGRAMS:
        return (
            "The log holds no pages, only requests by players, apps and package managers; "
            "--objects all counts them."
        )
    if stage in (PAGE_VIEWS, CLICKS):
        return "The log holds no page views by people; --objects all counts assets too."
    return "Every successful request in the log comes from a bot; --keep-bots counts them."
