"""The case base as a table that people can read."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.calls import taking, values_of
from forefetch.compiled import as_int, tight_kernel
from forefetch.errors import ForefetchError
from forefetch.logs.reading import LogInput
from forefetch.mining.case_settings import CaseSettings
from forefetch.mining.cases import MAX_LENGTH, CaseShape, arrivals, describe, problem_buffer
from forefetch.mining.contexts import ANY_KEY
from forefetch.mining.count_table import TOTAL, Counts, find
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import Events
from forefetch.mining.recent_requests import RecentRequests, advance
from forefetch.mining.stream import Traits, by_visitor, events_of, named, traits_of, without_crawlers
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.options import CaseListOptions, CaseOptions
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.prepare import traffic_of

_MATCH = np.dtype([("context", "u8"), ("row", "i8"), ("members", "i4"), ("length", "i4")])
_CHUNK = 1 << 16


@taking(CaseListOptions)
def cases(log: LogInput, options: CaseListOptions) -> pl.DataFrame:
    """Mine cases: after the URLs in `problem`, one of those in `solution` comes within the window.

    `count` is how often that happened, `support` its share of all requests, and `confidence` its share
    of the times that the problem occurred and the visit went on. The most frequent come first, and the
    default case, whose problem is empty, last.
    """
    (found,) = mine_cases(log, options, list_variable_cases if options.variables else list_cases)
    return found


def mine_cases(
    log: LogInput, options: CaseListOptions, *listings: Callable[[Traffic, CaseSettings], pl.DataFrame]
) -> list[pl.DataFrame]:
    """Each of the listings, from one reading of the log."""
    rules = CaseSettings(**values_of(options, CaseOptions))
    traffic = traffic_of(log, options)
    return [_mentioning(listing(traffic, rules), options.containing) for listing in listings]


def _mentioning(found: pl.DataFrame, containing: str | None) -> pl.DataFrame:
    if containing is None:
        return found
    mentions = pl.element().str.contains(containing, literal=True)
    return found.filter(pl.concat_list("problem", "solution").list.eval(mentions).list.any())


def list_variable_cases(traffic: Traffic, rules: CaseSettings) -> pl.DataFrame:
    requests = without_crawlers(traffic.not_empty().requests, traffic.keep_bots).height
    listed = VariableCounts.count(traffic).listed()
    listed = listed.sort("count", "total", "problem", "solution", descending=[True, False, False, False])
    return listed.select(
        pl.concat_list("problem"),
        pl.concat_list("solution"),
        pl.col("count").cast(pl.Int64),
        support=pl.col("count") / requests,
        confidence=pl.col("count") / pl.col("total"),
    ).filter(pl.col("count") >= rules.support(requests), pl.col("confidence") >= rules.confidence())


def list_cases(traffic: Traffic, rules: CaseSettings) -> pl.DataFrame:
    traffic.not_empty()
    events = events_of(by_visitor(without_crawlers(traffic.requests, traffic.keep_bots)))
    if not len(events.item):
        raise ForefetchError(
            "Every visit in the log is as long as a crawler's; pass --keep-bots to mine them."
        )
    ngrams = NgramCounts(traits_of(traffic.items), rules.shape(traffic.timed), for_blend=False)
    ngrams.learn(events)
    support = rules.support(len(events.item))
    kept = _passing(ngrams, support, rules.confidence())
    matches = _matches(ngrams, events, support, every=rules.solutions > 1)
    matches = matches.filter(pl.col("length") >= rules.lengths()[0])
    if rules.solutions > 1:
        kept = _joined_solutions(kept, matches, events, ngrams.shape, rules.solutions)
    else:
        kept = kept.with_columns(item=pl.concat_list("item"))
    kept = kept.join(matches.unique("context"), on="context")
    urls = traffic.items["url"]
    problem = named(urls, _members(kept, events))
    listed = kept.select(
        problem=problem.list.sort() if rules.sets else problem,
        solution=named(urls, _padded(kept["item"], rules.solutions)),
        count=pl.col("count").cast(pl.Int64),
        support=pl.col("count") / len(events.item),
        confidence=pl.col("count") / pl.col("total"),
    ).sort("count", "confidence", "problem", "solution", descending=[True, True, False, False])
    requests = np.bincount(events.item)
    share = requests.max() / requests.sum()
    default: tuple[object, ...] = ([], [urls[int(requests.argmax())]], requests.max(), share, share)
    return pl.concat([listed, pl.DataFrame([default], listed.schema, orient="row")])


def _passing(ngrams: NgramCounts, support: float, confidence: float) -> pl.DataFrame:
    rows = pl.DataFrame(list(ngrams.table.rows()), ["context", "item", "count"], orient="col")
    rows = rows.filter(pl.col("count") >= support, pl.col("context") != int(ANY_KEY))
    totals = rows.filter(item=TOTAL).select("context", total="count")
    found = rows.filter(pl.col("item") != TOTAL).join(totals, on="context")
    return found.filter(pl.col("count") / pl.col("total") >= confidence)


def _matches(ngrams: NgramCounts, events: Events, support: float, every: bool) -> pl.DataFrame:
    """Where in the events each frequent problem stands: everywhere, or just enough to read its URLs."""
    recent, problems, parts = RecentRequests.empty(), problem_buffer(), []
    room = np.empty(min(_CHUNK, len(events.item)) * ngrams.shape.problems_per_request(), _MATCH)
    for first in range(0, len(events.item), _CHUNK):
        chunk = events.rows(slice(first, first + _CHUNK))
        size = _match(
            ngrams.table.counts, recent, ngrams.traits, ngrams.shape, chunk, support, problems, room
        )
        part = pl.DataFrame(room[:size]).with_columns(pl.col("row") + first)
        parts.append(part if every else part.unique("context"))
    return pl.concat(parts)


@tight_kernel
def _match(
    counts: Counts,
    recent: RecentRequests,
    traits: Traits,
    shape: CaseShape,
    events: Events,
    support: float,
    problems: NDArray[np.void],
    matches: NDArray[np.void],
) -> int:
    size = 0
    for row in range(len(events.item)):
        advance(recent, traits, events, row)
        for index in range(describe(recent, traits, as_int(events.slot[row]), as_int(0), shape, problems)):
            problem, match = problems[index], matches[size]
            match.context, match.row, match.members, match.length = (
                problem.key,
                row,
                problem.members,
                problem.length,
            )
            size += counts.contexts[find(counts, problem.key)].total >= support
    return size


def _joined_solutions(
    kept: pl.DataFrame, matches: pl.DataFrame, events: Events, shape: CaseShape, most: int
) -> pl.DataFrame:
    """One case per problem, from its best solutions, counted whenever any of them came."""
    best = kept.sort("count", "item", descending=[True, False])
    joined = best.group_by("context").agg(pl.col("item").head(most), pl.col("total").first())
    tried = matches.join(joined, on="context")
    came = arrivals(events, tried["row"].to_numpy(writable=True), _padded(tried["item"], most), shape.window)
    counts = tried.select("context", count=pl.Series(came.max(axis=1) > 0)).group_by("context").sum()
    return joined.join(counts, on="context")


def _members(matches: pl.DataFrame, events: Events) -> NDArray[np.int32]:
    back = np.arange(MAX_LENGTH)[::-1]
    member = (matches["members"].to_numpy()[:, None] >> back) & 1
    return np.where(member, events.item[np.maximum(matches["row"].to_numpy()[:, None] - back, 0)], -1)


def _padded(lists: pl.Series, width: int) -> NDArray[np.int32]:
    return np.column_stack(
        [lists.list.get(at, null_on_oob=True).fill_null(-1).to_numpy() for at in range(width)]
    )
