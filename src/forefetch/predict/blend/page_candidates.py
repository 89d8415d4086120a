"""Further candidates where pages follow: the neighbours of the visit's pages, recent links and trends.

A page's neighbours are those that visits show near it, before or after. Most items of a shop have a handful
of clicks, so exact sequences say little about them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, read_ahead, tight
from forefetch.mining.contexts import ANY, ANY_KEY, NEIGHBOUR, TEMPLATE, neighbour_key
from forefetch.mining.count_table import Counts, find, home_of
from forefetch.mining.recent_requests import PAGES
from forefetch.mining.stream import Traits
from forefetch.mining.trends import FAST_LINKS, SLOW_LINKS, TRENDING_PAGES, trend_key
from forefetch.predict.blend.candidates import (
    AGREEMENT,
    FAST_LINK,
    NEIGHBOURS,
    SLOW_LINK,
    SLOW_LINK_BEFORE,
    TRENDING,
    TWO_STEPS,
    CandidatePool,
    add_top_followers,
    choose,
    enter,
    rank_of,
)

_DECAY = 0.7  # of a page's weight, for each page that the visit has shown since
_SMOOTHING = 2.0
_VOTE, _SPARSE = 6.0, 30.0  # the vote is halved where the last URL has been followed this often
_WEAK = 0.004  # a neighbour that would get less of a vote is left for the longlist
_FIRST_STEPS, _SECOND_STEPS = 16, 32
_STEADY = 0.05  # a site with less drift is not asked for its fastest counts
_LINK_VOTES = np.array([3.0, 8.0, 1.0, 4.0])  # from FAST_LINK to TRENDING, at a drift of 1


@tight
def page_share(counts: Counts, traits: Traits, pool: CandidatePool) -> float:
    """Roughly, the chance that the next request is for a page."""
    kind = 1 if pool.totals[1] else TEMPLATE if pool.totals[TEMPLATE] else ANY
    context, pages, total = counts.contexts[pool.found[kind]], 1e-3, 1e-3
    for at in range(context.first, context.first + min(context.length, 4)):
        count = max(counts.top[at].count, 0)
        pages, total = pages + count * traits[counts.top[at].id].is_page, total + count
    return pages / total


@tight
def add_neighbours(
    counts: Counts,
    floor: float,
    traits: Traits,
    head: Record,
    pages: float,
    weak: bool,
    pool: CandidatePool,
    size: int,
) -> int:
    """Enter the strong or the `weak` neighbours of the visit's latest pages, and return the new size."""
    known, weights, weight_now = 0, 0.0, 1.0
    while known < PAGES and head.page[known] >= 0:
        read_ahead(counts.contexts, home_of(counts, neighbour_key(traits, as_int(head.page[known]))))
        known, weights, weight_now = known + 1, weights + weight_now, weight_now * _DECAY
    weight_now = 1 / weights
    vote = np.float32(pages * _VOTE * _SPARSE / (_SPARSE + pool.totals[1]))
    reach = max(vote, (pages * head.pages / head.in_visit) ** 4)  # among assets, more would only cost time
    for back in range(known):
        context = counts.contexts[find(counts, neighbour_key(traits, as_int(head.page[back])))]
        if context.total > floor:
            pool.votes[NEIGHBOURS] = vote
            scale, weight = np.float32(1 / (context.total + _SMOOTHING)), np.float32(weight_now)
            least = max(floor, _WEAK / (scale * weight * reach))
            column = NEIGHBOUR + min(back, 1)
            if back <= 1:
                pool.totals[column] = context.total
            for at in range(np.uint32(context.first), np.uint32(context.first + context.length)):
                follower = counts.top[at]
                if follower.count <= (floor if weak else least):
                    break
                if weak and follower.count > least:
                    continue
                share = follower.count * scale
                size, index = enter(pool, size, follower.id)
                if column == NEIGHBOUR + back:
                    pool.shares[index, column] = share
                pool.shares[index, NEIGHBOURS] += weight * share
                pool.shares[index, AGREEMENT] += weight * math.sqrt(share)
                pool.candidates[index].vote += vote * weight * share
        weight_now *= _DECAY
    return size


@tight
def add_two_steps(counts: Counts, floor: float, traits: Traits, pool: CandidatePool, size: int) -> int:
    """Enter the neighbours of the best neighbours, and return the new size.

    These are the pages of similar visits that never showed a page of this one.
    """
    for index in range(size):
        share = pool.shares[index, NEIGHBOURS]
        pool.order[index] = rank_of(share, index) * (share > 0)
    vote = pool.votes[TWO_STEPS] = np.float32(2 * pool.votes[NEIGHBOURS])
    firsts = choose(pool, size, _FIRST_STEPS)
    for place in range(firsts):
        page = as_int(pool.candidates[pool.chosen[place]].id)
        read_ahead(counts.contexts, home_of(counts, neighbour_key(traits, page)))
    for place in range(firsts):
        first = pool.chosen[place]
        context = counts.contexts[find(counts, neighbour_key(traits, as_int(pool.candidates[first].id)))]
        scale = np.float32(pool.shares[first, NEIGHBOURS] / (max(context.total, 0) + _SMOOTHING))
        end = context.first + min(context.length, _SECOND_STEPS)
        for at in range(np.uint32(context.first), np.uint32(end)):
            follower = counts.top[at]
            if follower.count <= floor:
                break
            size, at_index = enter(pool, size, follower.id)
            pool.shares[at_index, TWO_STEPS] += follower.count * scale
            pool.candidates[at_index].vote += vote * follower.count * scale
    return size


@tight
def add_recent_links(
    links: Counts,
    scales: NDArray[np.void],
    traits: Traits,
    head: Record,
    pages: float,
    drift: float,
    pool: CandidatePool,
    size: int,
) -> int:
    """Enter what has lately followed the visit's last pages, and the trending pages. Return the new size.

    Their votes grow with the site's drift, and on a steady site most are not even read.
    """
    for kind in range(FAST_LINK, TRENDING + 1):
        page = head.page[1] if kind == SLOW_LINK_BEFORE else head.page[0]
        if page < 0 or (drift < _STEADY and kind != SLOW_LINK):
            continue
        level = FAST_LINKS if kind == FAST_LINK else TRENDING_PAGES if kind == TRENDING else SLOW_LINKS
        key = trend_key(ANY_KEY if kind == TRENDING else traits[page].key, level)
        context = links.contexts[find(links, key)]
        total = context.total * scales[level].left
        if total > 0.01:
            vote = drift * _LINK_VOTES[kind - FAST_LINK]
            pool.totals[kind], pool.votes[kind] = total, pages * vote * total / (total + 5)
            scale = np.float32(scales[level].left / (total + 1))
            size = add_top_followers(links, context, 0.0, scale, pool, kind, 0, size)
    return size
