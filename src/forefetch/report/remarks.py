"""What else the reader should know before acting on the answer, most pressing first."""

from typing import NamedTuple

from forefetch.report.figures import change, count, duration, milliseconds, percent, size
from forefetch.report.findings import Findings

_SLOW_PAGE_SECONDS = 0.5
_NOTABLE_GAIN = 0.01  # of requests


class Remark(NamedTuple):
    claim: str
    """A sentence that stands alone, as it does in the terminal."""
    detail: str


def remarks_on(findings: Findings) -> list[Remark]:
    return [remark for make in (_deployed, _slow_server) if (remark := make(findings))]


def beside_the_estimate(findings: Findings) -> str:
    """An experiment's saving and the estimate in the same unit, as a sentence; empty without both."""
    means = findings.measured.metrics.filter(name="ttfb", statistic="mean")
    if means.is_empty() or not findings.estimated:
        return ""
    estimate, saved = findings.plan.estimate, -means["difference"][0]
    expected = estimate.choices[-1].saved_ms * findings.clicks_per_view
    return (
        f"The first byte came {milliseconds(abs(saved))} {'sooner' if saved >= 0 else 'later'} per page "
        f"view; the estimate is {milliseconds(expected)} sooner."
    )


def _deployed(findings: Findings) -> Remark | None:
    use = findings.log.prefetches
    if not use.marked:
        return None
    at_least, at_most = ("", "") if use.used_by_beacon else ("at least ", "at most ")
    rate = (
        f"That is {use.wasted / use.used:.1f} wasted fetches per instant click, and"
        if use.used
        else "That is"
    )
    source = (
        "The beacon reported the use."
        if use.used_by_beacon
        else "Without the beacon, a use shows only in the referrer of a later request."
    )
    return Remark(
        f"Of {count(use.fetched)} prefetches in this log, {at_least}{count(use.used)} were used "
        f"and {at_most}{count(use.wasted)} wasted.",
        f"{rate} {size(use.wasted_bytes)} of waste. {source}",
    )


def _slow_server(findings: Findings) -> Remark | None:
    seconds = findings.visits.page_seconds
    if seconds is None or seconds < _SLOW_PAGE_SECONDS:
        return None
    estimate = findings.plan.estimate
    reach = "Prefetching cannot hide that from a visit's first page"
    if findings.estimated:
        nothing, _, ours = estimate.choices
        hidden = ours.saved_ms / nothing.wait_ms * findings.clicks_per_view
        reach = f"Prefetching hides about {percent(hidden)} of that over all page views"
    return Remark(
        f"A slow server matters more than prediction: the median page takes {duration(seconds)}.",
        f"{reach}, and adds to the load. Faster or cached pages help every view.",
    )


def on_a_small_cache(findings: Findings) -> Remark | None:
    trials = findings.trials
    if trials.simulation is None:
        return None
    plain, ours = trials.best_plain_run(), trials.run("forefetch")
    if not (plain["hit_rate"] or ours["hit_rate"]):
        return None  # on a tiny site, a cache of this size holds no object at all
    cache = f"a cache that is short of room ({size(ours['cache_bytes'])})"
    before, after = percent(plain["hit_rate"]), percent(ours["hit_rate"])
    requests, sent = (
        change(ours[name] / max(plain[name], 1) - 1) for name in ("origin_requests", "origin_bytes")
    )
    claim = f"In {cache}, the proxy lifts hits from {before} to {after}, with {requests} origin requests."
    if ours["hit_rate"] - plain["hit_rate"] < _NOTABLE_GAIN:
        claim = f"Even in {cache}, prediction does not help: {after} hits, against {before} without."
    detail = f"The origin sends {sent} bytes than under {plain['policy']}, a plain policy."
    upper = trials.optimistic_hit_rate
    if upper is not None and upper > ours["hit_rate"] and percent(upper) != after:
        detail += f" If prefetches can arrive within the same logged second, hits reach {percent(upper)}."
    if findings.plan.mixed_sites and not (ours["prefetches_used"] or findings.safety.hosts):
        detail += " In a log of several hosts, only those named with --allow-host are prefetched."
    return Remark(claim, detail)
