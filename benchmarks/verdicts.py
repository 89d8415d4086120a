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
from forefetch.experiment.comparison import STATISTICS, Floats, compare
from forefetch.experiment.participants import participants
from forefetch.experiment.result import FEWEST_VISITORS, Group, Measurement, concluded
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
    )[kind]()
    return visitor, np.minimum(times, LONGEST_MS).round()


def beacon_views(random: Generator, site: str, visitors: int, share: float, gain: str) -> pl.DataFrame:
    """The views as `BeaconCollector` gives them. Only groups large enough for a verdict are drawn."""
    visitor, times = page_views(random, site, visitors)
    while (control := random.random(visitors) < share).sum() < FEWEST_VISITORS:
        pass
    times = np.where(control[visitor], times, GAINS[gain](random, times))
    views = pl.DataFrame({"visitor": visitor, "control": control[visitor], "lcp": times, "ttfb": times})
    alike = {"agent": 0, "share": pl.lit(share, pl.Float32), "plain": False, "other_browser": False}
    return views.with_columns(address="visitor", tier=pl.lit("none"), **alike)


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
            views = participants(beacon_views(random, site, visitors, share, gain)).views
            found = compare(views, "lcp")
            groups = (views.filter(control=control) for control in (True, False))
            control, rules = (Group(group["visitor"].n_unique(), group.height) for group in groups)
            result = concluded(Measurement("too-early", "", control=control, rules=rules), "lcp", found[0], 0)
            low, high = bootstrap(views, random)
            row = {"site": site, "gain": gain, "visitors": f"{visitors:,}", "control": f"{share:.0%}"}
            row |= {"faster": result.verdict == "faster", "slower": result.verdict == "slower"}
            row |= {"bootstrap faster": high < 0, "bootstrap slower": low > 0}
            row |= {"bootstrap covers": low <= truth[0] <= high}
            for name, one, true in zip(STATISTICS, found, truth, strict=True):
                row |= {f"{name} faster": one.high < 0, f"{name} slower": one.low > 0}
                row |= {f"{name} covers": one.low <= true <= one.high}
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
    print_rates("With no effect, where 2.5% is due on each side", none, ["visitors", "control"], false)
    print_rates("The same runs by site", none, ["site"], false)
    found = ["faster", "bootstrap faster", "mean covers", "bootstrap covers", "median covers", "p75 covers"]
    print_rates("With a known gain", gaining, ["gain", "visitors", "control"], found)


if __name__ == "__main__":
    main()
