"""What an experiment showed: its figures, and its verdict in one sentence."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import polars as pl

from forefetch.experiment.comparison import Comparison
from forefetch.units import counted

Verdict = Literal["faster", "slower", "no-difference", "too-early", "no-experiment"]

METRIC_COLUMNS = pl.Schema(
    [(name, pl.String()) for name in ("name", "statistic")]
    + [(name, pl.Float64()) for name in ("control", "rules", "difference", "low", "high")]
)
ROUTE_COLUMNS = pl.Schema([("route", pl.String()), ("views", pl.Int64()), *METRIC_COLUMNS.items()])
TIER_COLUMNS = pl.Schema(
    [(name, pl.String()) for name in ("tier", "device")]
    + [(name, pl.Int64()) for name in ("fetched", "used")]
    + [(name, pl.Float64()) for name in ("wait_ms", "saved_ms")]
)


def _tiers_by(name: str) -> pl.DataFrame:
    return pl.Schema([(name, pl.String()), *TIER_COLUMNS.items()]).to_frame()


@dataclass(frozen=True)
class Group:
    visitors: int = 0
    views: int = 0
    prefetched: float = 0.0
    """The share of its views that a prefetch served, even one that began only at the press."""
    pages_per_view: float | None = None
    """Requests for pages, prefetches included, for each page seen."""
    requests_per_view: float | None = None


@dataclass(frozen=True, repr=False)
class Measurement:
    """The `verdict` and its `sentence`, with the figures behind them. Times are in milliseconds."""

    verdict: Verdict
    sentence: str
    metrics: pl.DataFrame = field(default_factory=METRIC_COLUMNS.to_frame)
    """For `ttfb` and `lcp`, each statistic in both groups, and rules less control with its 95% interval."""
    routes: pl.DataFrame = field(default_factory=ROUTE_COLUMNS.to_frame)
    """The same for the busiest routes."""
    control: Group = Group()
    rules: Group = Group()
    extra_requests: float | None = None
    """How many more page requests the rules cost, as a share of the control group's."""
    control_share: float | None = None
    """The share of visitors that the export was told to put in the control group."""
    groups_fit: bool | None = None
    """Whether the groups' sizes fit that share."""
    more_views: int | None = None
    """While it is too early, about how many more page views are needed."""
    notes: list[str] = field(default_factory=list)
    against: Literal["nothing", "plain"] | None = None
    """What the control group had: no rules, or the plain hover rule."""
    shared_addresses: bool = False
    """The log cannot tell visitors apart, so more traffic will bring no verdict."""
    tiers: pl.DataFrame = field(default_factory=TIER_COLUMNS.to_frame)
    """For each tier and device, the prefetches, and the median wait that a used one faced and saved."""
    tiers_by_route: pl.DataFrame = field(default_factory=lambda: _tiers_by("route"))
    tiers_by_group: pl.DataFrame = field(default_factory=lambda: _tiers_by("group"))
    """Only against the plain rule, where both groups prefetch."""
    uses_from: str | None = None
    """What shows a prefetch's use: its `beacons`, later `referrers`, or in a log without tags, `timing`."""
    press_only: float | None = None
    """Of the visitors with any prefetch, the share who got only the press. Each address counts once."""

    @property
    def ran(self) -> bool:
        return self.verdict != "no-experiment"

    def to_dict(self) -> dict[str, Any]:
        """What `measure --json` prints."""
        tables = {name: value for name, value in vars(self).items() if isinstance(value, pl.DataFrame)}
        return asdict(self) | {name: table.to_dicts() for name, table in tables.items()}

    @property
    def control_had(self) -> str:
        return "the plain hover rule" if self.against == "plain" else "none"

    def __repr__(self) -> str:
        return f"<forefetch.Measurement: {self.sentence}>"


FEWEST_VISITORS = 10
NEGLIGIBLE_MS = 25.0

NO_EXPERIMENT = Measurement(
    "no-experiment",
    "The log has no timing beacons from people; export with --control 10%, and add its script to each page.",
)

_ONLY_TIERS = (
    "No experiment ran, so the log shows what the rules fetched, and not how much faster pages are; "
    "export with --control 10% to find that out."
)
WHAT_TO_LOG = (
    "Log each visitor's own address, from the X-Forwarded-For header or your CDN's, such as "
    "CF-Connecting-IP. The log format of forefetch's nginx export has it."
)
_SHARED = (
    "The log cannot tell visitors apart, since many share each address, as behind a CDN or load balancer"
)

_WORDS = {"lcp": "Pages appear", "ttfb": "The first byte comes"}
_WORTH_FINDING_MS = 50.0
# From an interval that just leaves out zero to one that does so four times in five.
_POWER = (2.8 / 1.96) ** 2


def concluded(result: Measurement, metric: str, mean: Comparison | None, days: float) -> Measurement:
    """Add the verdict. It rests on one figure, so that the chance of a false alarm stays at 5%."""
    fewest = min(result.control.visitors, result.rules.visitors)
    if mean is None or fewest < FEWEST_VISITORS:
        return _too_early(result, 3 * FEWEST_VISITORS / max(fewest, 1), days)
    cost = "" if result.extra_requests is None else f", for {_more(result.extra_requests)} page requests"
    if _is_real(mean):
        sentence = f"{_difference(result, metric, mean)}{cost}."
        return replace(result, verdict="faster" if mean.high < 0 else "slower", sentence=sentence)
    if max(-mean.low, mean.high) <= NEGLIGIBLE_MS:
        beyond = f" beyond {result.control_had}" * (result.against == "plain")
        sentence = (
            f"The rules make no difference{beyond} that anyone would notice "
            f"(95% interval {mean.low:+.0f} to {mean.high:+.0f} ms){cost}."
        )
        return replace(result, verdict="no-difference", sentence=sentence)
    margin = (mean.high - mean.low) / 2
    to_find = _POWER * (margin / max(abs(mean.difference), _WORTH_FINDING_MS)) ** 2
    return replace(_too_early(result, max(to_find, 1.5), days), notes=_on_first_byte(result))


def cannot_tell(result: Measurement) -> Measurement:
    """Say that the log cannot tell visitors apart, and what to log."""
    sentence = f"{_SHARED}, so more traffic will bring no verdict. {WHAT_TO_LOG}"
    return replace(result, sentence=sentence, shared_addresses=True)


def without_experiment(result: Measurement) -> Measurement:
    """Add what there is to say about a log that has no timing beacons."""
    notes = [f"{_SHARED}, so some uses may be missed. {WHAT_TO_LOG}"] * result.shared_addresses
    sentence = _ONLY_TIERS if result.tiers.height else result.sentence
    return replace(result, sentence=sentence, notes=notes + result.notes)


def left_out_note(count: int, noun: str, why: str) -> str:
    return f"{counted(count, noun)} {why}, and {'was' if count == 1 else 'were'} left out."


def flood_notes(flooded: int, kept: int, noun: str) -> list[str]:
    """What there is to say when so many beacons or prefetches were left out as floods."""
    notes = [left_out_note(flooded, noun, "came from clients that sent far too many")] * (flooded > 0)
    return notes + [
        f"If those clients are a CDN or load balancer, they hide your visitors. {WHAT_TO_LOG}"
    ] * (flooded > kept)


def _on_first_byte(result: Measurement) -> list[str]:
    """A note on the time to first byte, if it differs. That often shows before paint times do."""
    means = map(Comparison._make, result.metrics.filter(name="ttfb", statistic="mean").drop("name").rows())
    return [f"{_difference(result, 'ttfb', mean)}." for mean in means if _is_real(mean)]


def _is_real(mean: Comparison) -> bool:
    return mean.high < 0 or mean.low > 0


def _difference(result: Measurement, metric: str, mean: Comparison) -> str:
    least, most = sorted((abs(mean.low), abs(mean.high)))
    than = f" than with {result.control_had}" * (result.against == "plain")
    return (
        f"{_WORDS[metric]} {abs(mean.difference):,.0f} ms {'sooner' if mean.high < 0 else 'later'} "
        f"with the rules{than}, on average (95% interval {least:,.0f} to {most:,.0f} ms)"
    )


def _too_early(result: Measurement, times_the_traffic: float, days: float) -> Measurement:
    views = result.control.views + result.rules.views
    more = int(float(f"{views * (times_the_traffic - 1):.2g}"))
    wait = math.ceil(days * (times_the_traffic - 1))
    period = f", or {counted(wait, 'more day')} at this rate" if days >= 0.5 else ""
    sentence = (
        f"It is too early to tell, with {counted(result.rules.visitors, 'visitor')} who had the rules and "
        f"{result.control.visitors:,} who had {result.control_had}: it takes about {more:,} more page "
        f"views{period}."
    )
    return replace(result, verdict="too-early", sentence=sentence, more_views=more)


def _more(share: float) -> str:
    return f"{abs(share):.0%} {'more' if share > -0.005 else 'fewer'}"
