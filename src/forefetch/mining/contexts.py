"""The contexts that `blend` counts besides the paper's strings. Stored models depend on these keys."""

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import tight
from forefetch.mining.cases import NEARBY_CASES, STRINGS, describe, seed_of
from forefetch.mining.count_table import combine
from forefetch.mining.recent_requests import RecentRequests, item_at
from forefetch.mining.stream import Traits

# Kinds 1 to 5 are the strings of that length.
SKIP = 6  # the request before the last
PAGE = 7  # the last page, whatever assets came since
PAGE_STATE = 8  # the last page and the set of assets requested since
TWO_PAGES = 9  # the last page and the one that led to it
TEMPLATE = 10  # the last URL's template
NOVELTY = 11  # the last URL, whether it was new to the visit, and whether it opened the visit
LINK = 12  # the last page, followed by a page
NEARBY = 13  # the last URL, followed within the window SOON
ANY = 14  # no context: popularity
# These read the counts above at an earlier point of the visit. Going back leaves no line in a log.
LINK_BEFORE = 15
LINK_BEFORE_THAT = 16
NEARBY_BEFORE = 17
NEARBY_PAGE = 18
KINDS = 19
NEIGHBOUR = 19  # a page, and the pages near it in a visit, before or after
FOLLOWERS = 20  # a program's call, and those that came after it without a pause; a key for each band

BAND_ENDS = np.array([4, 8, 16, 32, 63])  # how many requests later, at most
PAUSE_SECONDS = 3.0

ANY_KEY, REPEAT_KEY = np.uint64(0x101), np.uint64(0x201)  # all requests; those already made in their visit


@tight
def _link_key(traits: Traits, page: np.int32) -> np.uint64:
    return combine(np.uint64(LINK), traits[page].key) if page >= 0 else np.uint64(0)


@tight
def neighbour_key(traits: Traits, page: int) -> np.uint64:
    return combine(np.uint64(NEIGHBOUR), traits[page].key)


@tight
def followers_key(traits: Traits, item: int, band: int) -> np.uint64:
    return combine(combine(np.uint64(FOLLOWERS), band), traits[item].key)


@tight
def side_contexts(recent: RecentRequests, traits: Traits, slot: int, keys: NDArray[np.uint64]) -> None:
    """Fill in `keys` from SKIP to LINK, with 0 for a context that does not apply."""
    head, last = recent.head[slot], traits[item_at(recent, slot, 0)]
    keys[SKIP] = keys[PAGE] = keys[PAGE_STATE] = keys[TWO_PAGES] = 0
    if head.in_visit > 1:
        keys[SKIP] = combine(np.uint64(SKIP), traits[item_at(recent, slot, 1)].key)
    if head.page[0] >= 0:
        page = keys[PAGE] = combine(np.uint64(PAGE), traits[head.page[0]].key)
        if head.assets_since_page:
            keys[PAGE_STATE] = combine(page, head.since_page)
        if head.page[1] >= 0:
            keys[TWO_PAGES] = combine(page, traits[head.page[1]].key)
    keys[LINK] = _link_key(traits, head.page[0])
    keys[TEMPLATE] = combine(np.uint64(TEMPLATE << 32), last.template)
    keys[NOVELTY] = combine(np.uint64(NOVELTY + 16 * head.repeated + 32 * (head.in_visit == 1)), last.key)


@tight
def all_contexts(
    recent: RecentRequests, traits: Traits, slot: int, problems: NDArray[np.void], keys: NDArray[np.uint64]
) -> None:
    """Fill in `keys` for every kind, as a prediction reads them. `problems` is scratch space."""
    head, nearby = recent.head[slot], seed_of(NEARBY_CASES)
    lengths = describe(recent, traits, slot, 0, STRINGS, problems)
    for length in range(1, STRINGS.length + 1):
        keys[length] = problems[length - 1].key if length <= lengths else np.uint64(0)
    side_contexts(recent, traits, slot, keys)
    keys[ANY], keys[NEARBY_BEFORE], keys[NEARBY_PAGE] = ANY_KEY, 0, 0
    keys[NEARBY] = combine(nearby, traits[item_at(recent, slot, 0)].key)
    if head.in_visit > 1:
        keys[NEARBY_BEFORE] = combine(nearby, traits[item_at(recent, slot, 1)].key)
    if head.assets_since_page and head.page[0] >= 0:
        keys[NEARBY_PAGE] = combine(nearby, traits[head.page[0]].key)
    keys[LINK_BEFORE] = _link_key(traits, head.page[1])
    keys[LINK_BEFORE_THAT] = _link_key(traits, head.page[2])
