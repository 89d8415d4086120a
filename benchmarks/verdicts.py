"""How often `measure` is wrong where the rules have no effect, and how often it finds a known gain.

Each run draws a site's visitors, deals them into groups by lot, and takes their views through the product's
limits, comparison and verdict. A percentile bootstrap of visitors judges the same views, for comparison.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.timing import argument_parser, print_table
from forefetch.experiment.comparison import STATISTICS, Floats
from forefetch.experiment.measuring import compared
from forefetch.experiment.participants import participants
from forefetch.experiment.result import FEWEST_VISITORS
from forefetch.traffic.prefetches.markers import LONGEST_MS

VISITORS, SHARES = (100, 150, 1000, 10_000), (0.1, 0.5)
# The method was chosen on the first five, with other seeds.
SITES = (
    "lognormal, narrow",
    "lognormal, wide",
    "heavy tail",
    "one visitor in ten is slow",
    "a few visitors make most views",
    "rare timeouts (held out)",
    "regulars are faster (held out)",
    "carrier NAT and private windows",
)
GAINS: dict[str, Callable[[Generator, Floats], Floats]] = {
    "none": lambda _, times: times,
    "60% of views save up to 600 ms": lambda random, times: (
        times - (random.random(len(times)) < 0.6) * np.minimum(0.8 * times, 600)
    ),
    "all times are 30% shorter": lambda _, times: 0.7 * times,
}


def page_views(random: Generator, site: str, visitors: int) -> tuple[np.ndarray, Floats]:
    """Each view's visitor and its time in milliseconds."""
    kind = SITES.index(site)
    views = np.minimum(random.zipf(1.9, visitors), 80) if kind == 4 else random.geometric(0.25, visitors)
    visitor = np.repeat(np.arange(visitors), views)

    def lognormal(between: float, within: float) -> Floats:
        return random.lognormal(6.5, between, visitors)[visitor] * random.lognormal(0, within, len(visitor))

    def some(share: float) -> Floats:
        return (random.random(visitors) < share)[visitor] * 1.0

    times = (
        lambda: lognormal(0.5, 0.3),
        lambda: lognormal(1, 0.5),
        lambda: lognormal(0.4, 0) * (1 + random.pareto(1.8, len(visitor))),
        lambda: lognormal(0.3, 0.3) * (1 + 5 * some(0.1)),
        lambda: lognormal(0.8, 0.4),
        lambda: random.gamma(2, 400, visitors)[visitor] + 15_000 * (random.random(len(visitor)) < 0.01),
        lambda: (
            200
            + (2000 * random.weibull(0.7, visitors) / views)[visitor] * random.gamma(4, 0.25, len(visitor))
        ),
        lambda: lognormal(0.8, 0.4) * (1 + _is_on_carrier(visitor)),
    )[kind]()
    return visitor, np.minimum(times, LONGEST_MS).round()


def _is_on_carrier(visitor: np.ndarray) -> np.ndarray:
    return visitor % 10 < 3


def addresses(site: str, visitor: np.ndarray, visitors: int) -> np.ndarray:
    """Each view's address. On the last site, 30% of visitors are behind a carrier's, ten to each.

    Another 10% are people in private windows, each of whom draws the lot four times.
    """
    if site != SITES[-1]:
        return visitor
    own = np.where(visitor % 10 == 9, visitor // 40 * 40 + 9, visitor)
    return np.where(_is_on_carrier(visitor), visitors + visitor // 10 % (visitors * 3 // 100), own)


def beacon_views(random: Generator, site: str, visitors: int, share: float, gain: str) -> pl.DataFrame:
    """The views as `BeaconCollector` gives them. Only groups large enough for a verdict are drawn."""
    visitor, times = page_views(random, site, visitors)
    while (control := random.random(visitors) < share).sum() < FEWEST_VISITORS:
        pass
    times = np.where(control[visitor], times, GAINS[gain](random, times))
    views = pl.DataFrame(
        {"address": addresses(site, visitor, visitors), "control": control[visitor], "lcp": times}
    )
    return views.with_columns(
        visitor="address",
        share=pl.lit(share, pl.Float32),
        ttfb=pl.lit(None, pl.Float64),
        tier=pl.lit("none"),
        **dict.fromkeys(("agent", "time"), 0),
        **dict.fromkeys(("in_plain_group", "other_browser", "from_cloudflare", "prefetched"), False),
    )


def bootstrap(views: pl.DataFrame, random: Generator) -> Floats:
    """The percentile interval of the difference of means, widened for few visitors."""
    means, sizes = [], []
    for group in (views.filter(control=control) for control in (True, False)):
        unit = np.unique(group["visitor"].to_numpy(), return_inverse=True)[1] % 400
        weight, times = group["weight"].to_numpy(), group["lcp"].to_numpy()
        totals, weights = np.bincount(unit, weight * times), np.bincount(unit, weight)
        draws = np.vstack([np.arange(len(totals)), random.integers(len(totals), size=(500, len(totals)))])
        means.append(totals[draws].sum(axis=1) / weights[draws].sum(axis=1))
        sizes.append(len(totals))
    found, *resampled = means[1] - means[0]
    return found + (1 + 2.5 / (min(sizes) - 1)) * (np.quantile(resampled, (0.025, 0.975)) - found)


def true_differences(site: str, gain: str) -> list[float]:
    """Of the mean and the quantiles, in a very large population and with no time capped."""
    before = page_views(random := np.random.default_rng(0), site, 400_000)[1]
    after = GAINS[gain](random, before)
    return [
        after.mean() - before.mean(),
        *(np.quantile(after, (0.5, 0.75)) - np.quantile(before, (0.5, 0.75))),
    ]


def trials(runs: int, seed: int) -> Iterator[dict[str, object]]:
    random = np.random.default_rng(seed)
    for site, gain in product(SITES, GAINS):
        truth = true_differences(site, gain)
        for visitors, share, _ in product(VISITORS, SHARES, range(runs if gain == "none" else runs // 6)):
            chosen = participants(beacon_views(random, site, visitors, share, gain))
            result = compared(chosen)
            low, high = bootstrap(chosen.views, random)
            row = {"site": site, "gain": gain, "visitors": f"{visitors:,}", "control": f"{share:.0%}"}
            row |= {"faster": result.verdict == "faster", "slower": result.verdict == "slower"}
            row |= {"bootstrap faster": high < 0, "bootstrap slower": low > 0}
            row |= {"bootstrap covers": low <= truth[0] <= high}
            row |= {"cannot tell": result.shared_addresses}
            found = {name: ends for name, *ends in result.metrics.select("statistic", "low", "high").rows()}
            for name, true in zip(STATISTICS, truth, strict=True):
                low, high = found.get(name, (np.nan, np.nan))
                row |= {f"{name} faster": high < 0, f"{name} slower": low > 0}
                row |= {f"{name} covers": low <= true <= high}
            yield row


def print_rates(title: str, runs: pl.DataFrame, keys: list[str], columns: list[str]) -> None:
    rates = runs.group_by(keys, maintain_order=True).agg(pl.len(), pl.col(columns).mean())
    rows = [
        (*row[: len(keys)], f"{row[len(keys)]:,}", *(f"{rate:.1%}" for rate in row[len(keys) + 1 :]))
        for row in rates.rows()
    ]
    print_table(title, [*keys, "runs", *columns], rows)


def main() -> None:
    parser = argument_parser(__doc__, needs_data=False)
    parser.add_argument("--runs", type=int, default=300, help="with no effect, for each site, size and share")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    runs = pl.DataFrame(list(trials(options.runs, options.seed)))
    none, gaining = runs.filter(gain="none"), runs.filter(pl.col("gain") != "none")
    false = [f"{who}{side}" for who in ("", "bootstrap ", "median ", "p75 ") for side in ("faster", "slower")]
    false.append("cannot tell")
    print_rates("With no effect, where 2.5% is due on each side", none, ["visitors", "control"], false)
    print_rates("The same runs by site", none, ["site"], false)
    found = ["faster", "bootstrap faster", "mean covers", "bootstrap covers", "median covers", "p75 covers"]
    print_rates("With a known gain", gaining, ["gain", "visitors", "control"], [*found, "cannot tell"])


if __name__ == "__main__":
    main()
