"""Tables of page views, with the click that led to each, and of the assets that each page loads."""

from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.http.browsers import FOLLOWING_AGENT, TOUCH_AGENT
from forefetch.mining.address_sketch import sketch_of_one
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.encoding.dictionary import VALUE, DictionaryColumn, latest_before
from forefetch.traffic.kinds import is_embedded
from forefetch.traffic.prefetches.tagged import PREFETCH_LIFETIME, SERVER_SECONDS

_ORIGIN_SECONDS, _ORIGIN_BYTES_PER_SECOND = 0.1, 100e6 / 8
_REPEATS_PER_VISIT = 5

ANY_ASSET = 0  # the key of a page's row for the views that loaded anything, to compare its other rows with
_LOADING_SECONDS = 30

ASSETS = pl.Schema(
    {
        "source": pl.UInt64,
        "key": pl.UInt64,
        "loads": pl.Float64,
        "landing_loads": pl.Float64,  # by a visit's first page, before the browser has cached shared assets
        "crowd": pl.UInt64,
    }
)


class Timing(IntEnum):
    """Whether a prefetch that began with the page before would have been waiting for this click."""

    NO_CLICK = 0
    MISSED = 1
    POSSIBLE = 2  # only if the click came later within its second than the log shows
    LIKELY = 3  # by the logged times
    SURE = 4  # however the times were rounded


VIEWS = pl.Schema(
    {
        "time": pl.Float64,
        "group": pl.UInt8,
        "key": pl.UInt64,
        "source": pl.UInt64,  # the page clicked on; 0 if there is none or it is no longer known
        "timing": pl.Int8,
        "returned": pl.Boolean,  # the source was shown again with no request, as by the back button
        "weight": pl.Float64,  # what the view counts for in learning; a replay counts every view
        "seconds": pl.Float32,  # that the server took; null where that is not logged
        "phone": pl.Boolean,  # or tablet: a device with no pointer
        "follows": pl.Boolean,  # the browser follows Speculation Rules; null where none is named
    }
)


def page_views(traffic: Traffic, page_before: NDArray[np.int32], groups: NDArray[np.uint8]) -> pl.DataFrame:
    """One row of `VIEWS` for each page that a visitor was shown."""
    requests = traffic.requests
    rows = np.flatnonzero(requests["view"].to_numpy())
    pages = requests[rows]
    before = page_before[rows]
    item, source, click = (pages[name].to_numpy() for name in ("item", "source", "click"))
    if not traffic.profile.has_referrers:  # a step to the page before is then taken for the back button
        click = click & ((before < 0) | (requests["source"].to_numpy()[before] != item))
    returned = click & ((before < 0) | (requests["item"].to_numpy()[before] != source))
    shown = np.where(before < 0, -np.inf, requests["time"].to_numpy()[before])
    timing = _timing(pages, shown)
    # The browser fetches again on going back, but the log does not say when that was.
    timing = np.where(returned, np.minimum(timing, Timing.LIKELY), timing)
    keys, agents = (
        traffic.items["key"].to_numpy(),
        traffic.visitors["agent"].cast(pl.String).replace("", None),
    )
    views = {
        "time": pages["time"],
        "group": groups[pages["visitor"].to_numpy()],
        "key": keys[item],
        "source": np.where(click, keys[source], np.uint64(0)),
        "timing": np.where(click, timing, Timing.NO_CLICK),
        "returned": returned,
        "weight": _within_repeat_limit(pages),
        "seconds": pages.select(SERVER_SECONDS).to_series(),
        "phone": agents.str.contains(TOUCH_AGENT).fill_null(False).gather(pages["visitor"]),
        "follows": agents.str.contains(FOLLOWING_AGENT).gather(pages["visitor"]),
    }
    return pl.DataFrame(views).cast(VIEWS).filter(~carried_over(pages))


def routed_clicks(traffic: Traffic, page_before: NDArray[np.int32]) -> int:
    """How many pages were shown with no request for them, as by a router that fetches data instead.

    Such a page is known as the referrer of a call for data, in a visit that began on another page.
    """
    requests = traffic.requests
    visit, item, source, view = (requests[name].to_numpy() for name in ("visit", "item", "source", "view"))
    rows = np.flatnonzero(~view & (page_before >= 0) & (source >= 0) & (source != item[page_before]))
    urls = DictionaryColumn(item[rows], traffic.items["url"]).compact()
    rows = rows[~urls.where(is_embedded(VALUE))]
    if not len(rows):
        return 0
    pages = visit.astype(np.int64) << 32
    cited, first = np.unique(pages[rows] | source[rows], return_index=True)
    unrequested = ~np.isin(cited, pages[view] | item[view])
    return int((unrequested & ~carried_over(requests)[rows[first]]).sum())


def carried_over(requests: pl.DataFrame) -> NDArray[np.bool_]:
    """The requests that an earlier update has counted, and that only lead up to the others."""
    return (requests["weight"] == 0).to_numpy() if "weight" in requests else np.zeros(len(requests), np.bool_)


def shown_pages(views: pl.DataFrame) -> pl.DataFrame:
    """Each time that a page was shown and so ran its rules: when requested, and when returned to."""
    others = ("time", "group", "weight", "phone")
    again = views.filter("returned").select(*others, key="source")
    return pl.concat([views.select(*others, "key"), again])


def _timing(pages: pl.DataFrame, shown: NDArray[np.float64]) -> NDArray[np.int8]:
    time = pages["time"].to_numpy()
    transfer = _ORIGIN_SECONDS + pl.col("bytes").fill_null(0) / _ORIGIN_BYTES_PER_SECOND
    needed = pages.select(pl.max_horizontal(transfer, "duration")).to_series().to_numpy()
    gap = time - shown
    rounding = (time == np.floor(time)) & (shown == np.floor(shown))
    stages = (gap + rounding > needed, gap >= needed, gap - rounding >= needed)
    reached = sum(stage.astype(np.int8) for stage in stages)
    return np.where(gap > PREFETCH_LIFETIME, 0, reached).astype(np.int8) + np.int8(Timing.MISSED)


def _within_repeat_limit(pages: pl.DataFrame) -> pl.Series:
    """Which views are among the first five of the same click in their visit. Later ones teach nothing."""
    # Few steps are repeated so often, and counting hashes finds them far faster than grouping does.
    slot = (
        (pages.select("visit", "item", "source").hash_rows() % (pages.height + 1)).to_numpy().view(np.int64)
    )
    long = np.bincount(slot)[slot] > _REPEATS_PER_VISIT
    repeat = pl.int_range(pl.len()).over("visit", "item", "source")
    within = np.ones(pages.height, np.bool_)
    steps = pages.select("visit", "item", "source").filter(long)
    within[long] = steps.select(repeat < _REPEATS_PER_VISIT).to_series().to_numpy()
    return pl.Series(within)


def pages_before(requests: pl.DataFrame) -> NDArray[np.int32]:
    """For each request, the row of the latest page before it in its visit, or -1."""
    visit = requests["visit"].to_numpy()
    return latest_before(visit, np.where(requests["view"].to_numpy(), visit, -1))


def page_assets(traffic: Traffic, page_before: NDArray[np.int32], groups: NDArray[np.uint8]) -> pl.DataFrame:
    """One row of `ASSETS` for each page and asset."""
    time, item, source, visitor, is_page = (
        traffic.requests[name].to_numpy() for name in ("time", "item", "source", "visitor", "is_page")
    )
    owner = item[page_before]
    owned = ~is_page & (page_before >= 0) & (time - time[page_before] <= _LOADING_SECONDS)
    # Fonts name their style sheet as the referrer, so an asset without a referring page counts too.
    owned &= (source == owner) | (source < 0)
    counted = owned & carried_over(traffic.requests)
    loads = np.flatnonzero(owned & ~counted)
    views = page_before[loads]
    loading = np.zeros(len(item), np.bool_)
    loading[views] = True
    loading[page_before[counted]] = False
    loaders = np.flatnonzero(loading)
    views = np.concatenate([views, loaders])
    assets = np.concatenate([item[loads] + 1, np.zeros(len(loaders), np.int32)])
    keys = np.concatenate([np.array([ANY_ASSET], np.uint64), traffic.items["key"].to_numpy()])
    rows = {
        "pair": (item[views].astype(np.int64) + 1) * len(keys) + assets,
        "landing": page_before[views] < 0,
        "crowd": sketch_of_one(groups)[visitor[views]],
    }
    pairs = (
        pl.DataFrame(rows)
        .group_by("pair")
        .agg(pl.col("crowd").bitwise_or(), loads=pl.len(), landing_loads=pl.col("landing").sum())
    )
    page, asset = np.divmod(pairs["pair"].to_numpy(), len(keys))
    return pairs.with_columns(source=keys[page], key=keys[asset]).select(ASSETS.names()).cast(ASSETS)
