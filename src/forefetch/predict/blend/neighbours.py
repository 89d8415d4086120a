"""Candidates from co-occurrence: the pages that visits show near this visit's pages, before or after.

Most items of a shop have a handful of clicks, so exact sequences say little about them.
"""

import math

import numpy as np

from forefetch.compiled import Record, as_int, read_ahead, tight
from forefetch.mining.contexts import ANY, NEIGHBOUR, TEMPLATE, neighbour_key
from forefetch.mining.count_table import Counts, find, home_of
from forefetch.mining.recent_requests import PAGES
from forefetch.mining.url_traits import Traits
from forefetch.predict.blend.candidates import (
    AGREEMENT,
    NEIGHBOURS,
    TWO_STEPS,
    CandidatePool,
    choose,
    enter,
    rank_of,
)

_DECAY = 0.7  # of a page's weight, for each page that the visit has shown since
_SMOOTHING = 2.0
_VOTE, _SPARSE = 6.0, 30.0  # the vote is halved where the last URL has been followed this often
_WEAK = 0.004  # a neighbour that would get less of a vote is left for the longlist
_FIRST_STEPS, _SECOND_STEPS = 16, 32


@tight
def page_share(counts: Counts, traits: Traits, pool: CandidatePool) -> float:
    """Roughly, the chance that the next request is for a page."""
    kind = 1 if pool.totals[1] else TEMPLATE if pool.totals[TEMPLATE] else ANY
    context, pages, total = counts.contexts[pool.found[kind]], 1e-3, 1e-3
    for at in range(context.first, context.first + min(context.length, 4)):
        count = max(counts.leaders[at].count, 0)
        pages, total = pages + count * traits[counts.leaders[at].id].is_page, total + count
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
                leader = counts.leaders[at]
                if leader.count <= (floor if weak else least):
                    break
                if weak and leader.count > least:
                    continue
                share = leader.count * scale
                size, index = enter(pool, size, leader.id)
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
        read_ahead(
            counts.contexts,
            home_of(counts, neighbour_key(traits, as_int(pool.candidates[pool.chosen[place]].id))),
        )
    for place in range(firsts):
        first = pool.chosen[place]
        context = counts.contexts[find(counts, neighbour_key(traits, as_int(pool.candidates[first].id)))]
        scale = np.float32(pool.shares[first, NEIGHBOURS] / (max(context.total, 0) + _SMOOTHING))
        for at in range(
            np.uint32(context.first), np.uint32(context.first + min(context.length, _SECOND_STEPS))
        ):
            leader = counts.leaders[at]
            if leader.count <= floor:
                break
            size, at_index = enter(pool, size, leader.id)
            pool.shares[at_index, TWO_STEPS] += leader.count * scale
            pool.candidates[at_index].vote += vote * leader.count * scale
    return size
