"""Gathering the candidate URLs after a request, from each context and the visitor's recent requests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, read_ahead, tight
from forefetch.mining.cases import STRINGS, problem_buffer
from forefetch.mining.contexts import ANY, KINDS, NEIGHBOUR, all_contexts
from forefetch.mining.count_table import TOP_K, Counts, find, home_of
from forefetch.mining.recent_requests import DEPTH, RecentRequests, item_at, time_at
from forefetch.mining.stream import Traits

# Further sources of candidates, which follow the kinds of context in a pool's columns.
NEIGHBOUR_BEFORE = NEIGHBOUR + 1  # the neighbours of the page before the last
NEIGHBOURS = NEIGHBOUR + 2  # those of all the visit's latest pages
AGREEMENT = NEIGHBOUR + 3  # the same by square roots, which favours a URL that many of them name
TWO_STEPS = NEIGHBOUR + 4  # the neighbours of the best neighbours
FAST_LINK = NEIGHBOUR + 5
SLOW_LINK = NEIGHBOUR + 6
SLOW_LINK_BEFORE = NEIGHBOUR + 7
TRENDING = NEIGHBOUR + 8
OWN = NEIGHBOUR + 9  # the visitor's own requests
_COLUMNS = 32  # whole vectors

FOLLOWERS = 16  # read from each context for the shortlist

# A rough vote of each kind of context. It picks the shortlist and is where the reranker starts from.
_VOTES = np.array([0, 3, 3, 3, 2, 2, 1, 1.5, 3, 1.5, 0.5, 2, 1, 0.5, 0.1, 0.6, 0.3, 0.2, 0.5], np.float32)
_HALF_VOTE_COUNT = 2.0  # a context seen this many times has half its vote
_WELL_ATTESTED = 30.0
_HABIT_SECONDS, _HABIT_DECAY = 300.0, 0.9
_REVISITS = 12  # pages this close behind are candidates even when no context names them
MOST = 2048  # candidates: more than all the sources can name together

_CANDIDATE = np.dtype(
    [
        ("id", "i4"),
        ("vote", "f4"),
        ("age", "i4"),  # 1 if it was the visitor's last request, 2 for the one before; 0 if never
        ("times", "i4"),  # in this visit
        ("followed", "f4"),  # times that it followed the last URL for this visitor
        ("preceded", "f4"),
        ("habit", "f4"),  # its recency-weighted support over the visitor's clock windows
        ("window", "i4"),  # the oldest counted in `habit`
    ]
)


class CandidatePool(NamedTuple):
    """Scratch space for one request's candidates."""

    candidates: NDArray[np.void]
    shares: NDArray[np.float32]  # candidate by kind: its share of that context's count
    totals: NDArray[np.float32]  # by kind
    votes: NDArray[np.float32]  # by kind
    fetched: NDArray[np.float32]  # by kind: the summed shares of what the visit already has
    scores: NDArray[np.float32]  # by candidate: its vote, adjusted for the visitor's own requests
    keys: NDArray[np.uint64]  # by kind
    found: NDArray[np.int64]  # by kind
    places: NDArray[np.uint16]  # by item: its candidate, plus 1
    size: NDArray[np.int64]  # one number: how many candidates there are
    order: NDArray[np.int32]  # by candidate: a rank that no other shares
    finalists: NDArray[np.int32]  # the best of those ranks
    chosen: NDArray[np.uint32]
    problems: NDArray[np.void]

    @staticmethod
    def empty(urls: int) -> "CandidatePool":
        return CandidatePool(
            np.zeros(MOST, _CANDIDATE),
            np.zeros((MOST, _COLUMNS), np.float32),
            np.zeros(_COLUMNS, np.float32),
            np.zeros(_COLUMNS, np.float32),
            np.zeros(KINDS, np.float32),
            np.zeros(MOST, np.float32),
            np.zeros(KINDS, np.uint64),
            np.zeros(KINDS, np.int64),
            np.zeros(urls, np.uint16),
            np.zeros(1, np.int64),
            np.zeros(MOST, np.int32),
            np.zeros(MOST, np.int32),
            np.zeros(MOST, np.uint32),
            problem_buffer(),
        )


@tight
def clear(pool: CandidatePool) -> None:
    for index in range(pool.size[0]):
        old = pool.candidates[index]
        pool.places[old.id] = 0
        old.vote = old.age = old.times = old.followed = old.preceded = old.habit = old.window = 0
        for kind in range(_COLUMNS):
            pool.shares[index, kind] = 0
    for kind in range(KINDS, _COLUMNS):
        pool.totals[kind] = pool.votes[kind] = 0


@tight
def enter(pool: CandidatePool, size: int, item: np.int32) -> tuple[int, np.uint32]:
    """Add an item unless it is a candidate already; return the number of candidates, and the item's index.

    It has no branch, since the CPU could not predict one.
    """
    place = as_int(pool.places[np.uint32(item)])
    new = as_int(place == 0)
    place += new * (size + 1)
    pool.places[np.uint32(item)] = place
    pool.candidates[np.uint32(place - 1)].id = item
    return size + new, np.uint32(place - 1)


@tight
def find_contexts(
    counts: Counts, recent: RecentRequests, traits: Traits, slot: int, pool: CandidatePool
) -> None:
    """Look up each kind of context that applies to the visitor."""
    all_contexts(recent, traits, slot, pool.problems, pool.keys)
    for kind in range(1, KINDS):  # on a large site, waiting for each in turn would take most of the time
        read_ahead(counts.contexts, home_of(counts, pool.keys[kind]))
    for kind in range(1, KINDS):
        pool.found[kind] = find(counts, pool.keys[kind])
        read_ahead(counts.top, counts.contexts[pool.found[kind]].first)


@tight
def _share_out_votes(pool: CandidatePool) -> float:
    """Weigh each context by its count, and return the sum. A frequent long string discounts shorter ones."""
    remaining, all_votes = 1.0, 0.05
    for position in range(1, KINDS):
        is_string = position <= STRINGS.length
        kind = STRINGS.length + 1 - position if is_string else position
        total = pool.totals[kind]
        pool.votes[kind] = remaining * _VOTES[kind] * total / (total + _HALF_VOTE_COUNT)
        all_votes += pool.votes[kind]
        if is_string and kind > 1:
            remaining *= 1 - 0.9 * total / (total + _WELL_ATTESTED)
    return all_votes


@tight
def add_followers(counts: Counts, floor: float, pool: CandidatePool) -> int:
    """Add the most frequent followers of every context found, and return the number of candidates."""
    for kind in range(1, KINDS):
        total = counts.contexts[pool.found[kind]].total
        pool.totals[kind] = total if total > floor else 0
    size, all_votes = 0, _share_out_votes(pool)
    for kind in range(1, KINDS):
        if pool.totals[kind] == 0:
            continue
        pool.votes[kind] /= all_votes
        context = counts.contexts[pool.found[kind]]
        size = add_top_followers(
            counts, context, floor, np.float32(1) / pool.totals[kind], pool, kind, 0, size
        )
    return size


@tight
def add_later_followers(counts: Counts, floor: float, pool: CandidatePool, size: int) -> int:
    """For the longlist, add further followers of the last URL, and further popular URLs."""
    for kind in (1, ANY):
        if pool.totals[kind]:
            context, scale = counts.contexts[pool.found[kind]], np.float32(1) / pool.totals[kind]
            for skipped in range(FOLLOWERS, TOP_K, FOLLOWERS):
                size = add_top_followers(counts, context, floor, scale, pool, kind, skipped, size)
    return size


@tight
def add_top_followers(
    counts: Counts,
    context: Record,
    floor: float,
    scale: np.float32,
    pool: CandidatePool,
    kind: int,
    skipped: int,
    size: int,
) -> int:
    """Add a context's most frequent followers after the first `skipped`; return the number of candidates.

    A follower's count times `scale` is its share of the context.
    """
    vote, first = pool.votes[kind], context.first
    for at in range(np.uint32(first + skipped), np.uint32(first + min(context.length, skipped + FOLLOWERS))):
        follower = counts.top[at]
        if follower.count <= floor:
            break
        share = min(follower.count * scale, np.float32(1))
        size, index = enter(pool, size, follower.id)
        pool.shares[index, kind] = share
        pool.candidates[index].vote += share * vote
    return size


@tight
def add_own_requests(
    recent: RecentRequests, traits: Traits, slot: int, pool: CandidatePool, noted: int, size: int
) -> int:
    """Add the URLs that the visitor is likely to request again, and return the number of candidates.

    For each candidate past the first `noted`, also record when and how often this visitor requested it.
    """
    head, last = recent.head[slot], item_at(recent, slot, 0)
    depth = min(head.requests, DEPTH)
    window, clock, weight = 1, np.floor(time_at(recent, slot, 0) / _HABIT_SECONDS), 1 - _HABIT_DECAY
    for back in range(depth):
        item = item_at(recent, slot, back)
        if time_at(recent, slot, back) < clock * _HABIT_SECONDS:
            clock = np.floor(time_at(recent, slot, back) / _HABIT_SECONDS)
            window, weight = window + 1, weight * _HABIT_DECAY
        followed = back + 1 < depth and item_at(recent, slot, back + 1) == last
        revisits = traits[item].is_page and (back < _REVISITS or back >= head.in_visit)
        returns = followed or back == 0 or revisits
        if not (pool.places[item] > noted or (returns and noted == 0)):
            continue
        size, index = enter(pool, size, np.int32(item))
        candidate = pool.candidates[index]
        if candidate.age == 0:
            candidate.age = back + 1
        candidate.times += back < head.in_visit
        candidate.followed += followed
        candidate.preceded += back > 0 and item_at(recent, slot, back - 1) == last
        if candidate.window != window:
            candidate.window = window
            candidate.habit += weight
    return size


@tight
def choose(pool: CandidatePool, size: int, wanted: int) -> int:
    """Put up to `wanted` candidates in `pool.chosen`, by falling `order` above 0. Return their number."""
    order, finalists, padded = pool.order, pool.finalists, (size + 31) & -32  # whole vectors
    for index in range(size, padded):
        order[index] = 0
    low, high, left = np.int32(0), np.int32(0), size
    for index in range(padded):
        high = max(high, order[index])
    while left > wanted + 16 and high - low > 1:  # bisect for a bar that only a few too many pass
        middle, above = np.int32(low + (high - low) // 2), np.int32(0)
        for index in range(padded):
            above = np.int32(above + np.int32(order[index] > middle))
        low, high, left = (middle, high, as_int(above)) if above >= wanted else (low, middle, left)
    left = 0
    for index in range(size):
        finalists[np.uint32(left)] = order[index]
        left += order[index] > low
    padded = (left + 31) & -32
    for index in range(left, padded):
        finalists[np.uint32(index)] = 0
    for index in range(left):
        place, rank = np.int32(0), finalists[index]
        for rival in range(padded):  # branch-free, and so quicker than sorting
            place = np.int32(place + np.int32(finalists[rival] > rank))
        pool.chosen[np.uint32(place)] = ~rank & (MOST - 1)
    return min(left, wanted)


@tight
def rank_of(score: np.float32, index: int) -> int:
    """A score as an integer to sort by. The candidate's index fills the low bits, so no two are equal."""
    level = as_int(np.int32(np.sqrt(min(score, np.float32(15))) * np.float32(1 << 18)))
    return (1 + level) * MOST + MOST - 1 - index


def strongest_context(pool: CandidatePool, item: int) -> tuple[int, float, float]:
    """The source that gave a candidate most votes, its count there, and the total; 0 where none applies."""
    shares = pool.shares[pool.places[item] - 1]
    kind = int((shares * pool.votes).argmax())
    return (kind, float(shares[kind] * pool.totals[kind]), float(pool.totals[kind])) if kind else (OWN, 0, 0)
