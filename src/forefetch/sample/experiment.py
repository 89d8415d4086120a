"""A generated experiment on the imaginary shop: half of the visitors browse with its rules."""

from collections.abc import Iterator
from random import Random
from urllib.parse import urlencode

import numpy as np

from forefetch.browser.published import TIMING_PATH
from forefetch.browser.rules.hovering import HOVER_SECONDS, HOVER_SPREAD, MODERATE, PRESS_SECONDS
from forefetch.sample.responses import DAY, ShopRequest, line_of
from forefetch.sample.shop import pages
from forefetch.sample.visits import Person, new_person

EXPERIMENT_NAME = "generated-experiment.log"
CONTROL = 0.5
ORIGIN_SECONDS = 0.3
FIRST_DAY, DAYS = 14, 7

_PEOPLE = 600
_WASTED_HOVERS = float(MODERATE.waste(np.zeros(())))


def experiment_lines(next_pages: dict[str, list[str]], on_hover: set[str]) -> list[str]:
    """The next week's log, given each page's immediate rules and the pages that are fetched on hover."""
    random = Random(1)
    people = (new_person(number, random) for number in range(_PEOPLE))
    visits = (_visit(person, random.random() < CONTROL, next_pages, on_hover) for person in people)
    return [line_of(request) for request in sorted(request for visit in visits for request in visit)]


def _visit(
    person: Person, in_control: bool, next_pages: dict[str, list[str]], on_hover: set[str]
) -> Iterator[ShopRequest]:
    random = person.random
    time, network = (FIRST_DAY + random.uniform(0, DAYS)) * DAY, random.lognormvariate(-2.8, 0.6)
    path, lead, fetched = person.entrance(time)[0].partition("?")[0], 0.0, False
    while path in pages() and not pages()[path].needs_sign_in:
        request = ShopRequest(time, person.client, person.agent, path)
        if not fetched:
            yield request._replace(is_prefetch=lead > 0)
        first_byte = max(ORIGIN_SECONDS + network * random.lognormvariate(0, 0.3) - lead, 0.005)
        paint = first_byte + 0.1 + 2 * network * random.lognormvariate(0, 0.3)
        timings = {"ttfb": round(first_byte * 1000), "lcp": round(paint * 1000), "prefetched": int(lead > 0)}
        query = {"group": "control" if in_control else "rules", **timings, "share": CONTROL, "url": path}
        yield request._replace(time=time + 2, target=f"{TIMING_PATH}?{urlencode(query)}")
        at_once = [] if in_control else next_pages.get(path, [])
        hoverable = [] if in_control else [link for link in pages()[path].links if link in on_hover]
        skimmed = random.sample(hoverable, int(bool(hoverable) and random.random() < _WASTED_HOVERS))
        early = dict.fromkeys(at_once + skimmed)
        yield from (request._replace(target=link, is_prefetch=True) for link in early)
        path, pause = person.next_link(path, time), person.pause()
        time, fetched = time + pause, path in early
        hover = HOVER_SECONDS * random.lognormvariate(0, HOVER_SPREAD)
        lead = pause if fetched else max(hover - MODERATE.delay, PRESS_SECONDS) * (path in hoverable)
