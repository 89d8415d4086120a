"""Support over time: the site's trending and fading pages, and the curves of the paper's figures."""

import numpy as np
import polars as pl

from forefetch.habit_rules.settings import DEFAULTS, HabitSettings
from forefetch.habit_rules.windows import Windows, windows_of
from forefetch.traffic.dataset import Traffic

SITE_SUPPORT = 0.01  # few pages are in a fifth of a whole site's transactions
HALF_LIVES = 10  # over the length of the log
LEAST_RATIO = 1.5
LEAST_DEVIATIONS = 3.0
LEAST_VISITORS = 5
LEAST_WINDOWS = 10
LEAST_ADDRESSES = 3  # a page that fewer requested could name the visitor
MOST_TRENDS, CURVE_VISITORS, CURVE_URLS = 10, 3, 4
CURVE_SCHEMA = pl.Schema(
    {
        "visitor": pl.String,
        "url": pl.String,
        "transaction": pl.Int64,
        "plain_support": pl.Float64,
        "support": pl.Float64,
        "threshold": pl.Float64,
    }
)


def site_decay(site: Windows, age_idle: bool = False) -> float:
    """The decay that halves a weight over a tenth of the log, so that "recent" suits a log of any length."""
    span = int(np.ptp(site.steps(age_idle))) if len(site.clock) else 0
    return float(0.5 ** (HALF_LIVES / max(span, HALF_LIVES)))


def site_trends(traffic: Traffic) -> pl.DataFrame:
    """The ten pages that gained most support from the weights, and the ten that lost most.

    Columns: url, trend ("trending" or "fading"), support, plain_support, visitors. A page is listed when
    one support is at least 1.5 times the other, and further from it than chance would put it.
    """
    support, plain = pl.col("support"), pl.col("plain_support")
    return (
        _page_supports(_page_windows(traffic, DEFAULTS))
        .filter(
            pl.col("visitors") >= LEAST_VISITORS,
            pl.max_horizontal(support / plain, plain / support) >= LEAST_RATIO,
            (support - plain).abs() > LEAST_DEVIATIONS * pl.col("deviation"),
        )
        .with_columns(
            url=pl.lit(traffic.items["url"]).gather("item"),
            trend=pl.when(support > plain).then(pl.lit("trending")).otherwise(pl.lit("fading")),
        )
        .sort("trend", (support - plain).abs(), "url", descending=[True, True, False])
        .filter(pl.int_range(pl.len()).over("trend") < MOST_TRENDS)
        .select("url", "trend", "support", "plain_support", "visitors")
    )


def _page_windows(traffic: Traffic, settings: HabitSettings) -> Windows:
    return windows_of(traffic.requests.filter(pl.col("is_page") & traffic.timed), settings.window)


def _page_supports(windows: Windows) -> pl.DataFrame:
    site, window = windows.pooled(), windows.window_of_items()
    weight = site.weights(site_decay(site))
    weight /= weight.sum()
    visitor = np.repeat(windows.owner, windows.per_group())
    rows = pl.DataFrame({"item": windows.item, "visitor": visitor[window], "weight": weight[window]})
    even = 1 / max(len(weight), 1)
    # How far the two supports would differ if the page fell into transactions at random.
    spread = float(np.square(weight - even).sum())
    plain = pl.len() * even
    return rows.group_by("item").agg(
        support=pl.col("weight").sum(),
        plain_support=plain,
        visitors=pl.col("visitor").n_unique(),
        deviation=(plain * (1 - plain).clip(0) * spread).sqrt(),
    )


def support_curves(traffic: Traffic, settings: HabitSettings = DEFAULTS, points: int = 200) -> pl.DataFrame:
    """Both supports after each transaction, for the main pages of the most active visitors.

    Visitors are called "Visitor 1" and so on, and need ten windows. Long histories are thinned to `points`.
    """
    windows = _page_windows(traffic, settings)
    shared, activity = _shared_items(windows, traffic), windows.per_group()
    busiest = [
        g for g in np.argsort(-activity, kind="stable")[:CURVE_VISITORS] if activity[g] >= LEAST_WINDOWS
    ]
    curves = []
    for number, group in enumerate(busiest, start=1):
        own = windows.select(np.arange(len(activity)) == group)
        for item in _main_items(own, shared, settings)[:CURVE_URLS]:
            names = {"visitor": pl.lit(f"Visitor {number}"), "url": pl.lit(traffic.items["url"][item])}
            curves.append(
                _curve(own, item, settings, points).with_columns(**names).select(CURVE_SCHEMA.names())
            )
    return pl.concat([CURVE_SCHEMA.to_frame(), *curves])


def _shared_items(windows: Windows, traffic: Traffic) -> pl.Series:
    visitor = np.repeat(windows.owner, np.diff(windows.start[windows.first]))
    rows = pl.DataFrame({"item": windows.item, "address": traffic.visitors["client"].gather(visitor)})
    addresses = rows.group_by("item").agg(pl.col("address").n_unique())
    return addresses.filter(pl.col("address") >= LEAST_ADDRESSES)["item"]


def _main_items(own: Windows, shared: pl.Series, settings: HabitSettings) -> list[int]:
    """Repeated pages, taking in turn the best by weight and by count, so that interests and habits show."""
    weight = own.weights(settings.decay, settings.age_idle)[own.window_of_items()]
    count, summed = pl.col("len"), pl.col("weight")
    items = (
        pl.DataFrame({"item": own.item, "weight": weight})
        .filter(pl.col("item").is_in(shared.implode()))
        .group_by("item", maintain_order=True)
        .agg(pl.len(), summed.sum())
        .filter(count > 1)
    )
    rank = pl.min_horizontal(column.rank("ordinal", descending=True) for column in (count, summed))
    return items.sort(rank, "item")["item"].to_list()


def _curve(own: Windows, item: int, settings: HabitSettings, points: int) -> pl.DataFrame:
    transaction = np.arange(1, len(own.clock) + 1)
    present = np.isin(transaction - 1, own.window_of_items()[own.item == item])
    # Weights grow from the oldest window on, so that running sums give every point; as logarithms, they fit.
    steps = own.steps(settings.age_idle)
    log_weight = (steps[0] - steps) * np.log(settings.decay)
    held, total = np.logaddexp.accumulate([np.where(present, log_weight, -np.inf), log_weight], axis=1)
    curve = pl.DataFrame(
        {
            "transaction": transaction,
            "plain_support": np.cumsum(present) / transaction,
            "support": np.exp(held - total),
            "threshold": float(settings.min_support),
        }
    )
    return curve[np.unique(np.linspace(0, curve.height - 1, points).round().astype(np.int64))]
