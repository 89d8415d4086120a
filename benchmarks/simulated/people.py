"""What the simulated visitors do. They do the same under any rules, so rules are compared on the same draws.

A visitor stays on a page for a lognormal time, and then clicks a link, goes back, or leaves. In every stay,
the last one too, a pointer strays over some links, and a phone comes to rest with some in its viewport.
"""

from bisect import bisect
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.simulated.site import MOST_LINKS, Site

Times = Callable[[np.random.Generator, int], np.ndarray]  # draws so many, in seconds

EAGER_SECONDS, MODERATE_SECONDS = 0.01, 0.2  # of hover, after which Chromium fetches
PAGE_SPREAD = 0.4  # of the logarithm of one page's times

_STAY, _STAY_SPREAD, _GOES_BACK = 12.0, 1.1, 0.3


def lognormal(median: float, spread: float) -> Times:
    return lambda draw, count: median * draw.lognormal(0, spread, count)


def gamma(mean: float, shape: float) -> Times:
    return lambda draw, count: draw.gamma(shape, mean / shape, count)


def weibull(scale: float, shape: float) -> Times:
    return lambda draw, count: scale * draw.weibull(shape, count)


def either(share: float, first: Times, second: Times) -> Times:
    return lambda draw, count: np.where(draw.random(count) < share, first(draw, count), second(draw, count))


class Population(NamedTuple):
    hover: Times  # on the link that is clicked, up to the click; never less than the press
    stray_hover: Times  # on any other
    strays: float  # in a pointer's stay: the mean of a Poisson number
    strays_land: Literal["evenly", "near", "popular"]  # near: within three links of the one that is wanted
    round_trip: Times  # one for each visitor
    phones: float = 0.3
    followers: float = 0.75  # the share of visitors in Chromium; the others have Safari or Firefox
    rests: float = 0.1  # as `strays`, for the links that a phone's viewport triggers; they land alike
    foreseen: float = 0.05  # the share of taps whose link the viewport has triggered
    foreseen_by: Times = lognormal(0.8, 0.7)
    press: Times = lognormal(0.11, 0.25)
    clicks_on: float = 0.62  # the chance that a stay ends with a click
    site_seed: int = 1


POPULATIONS = {
    "quick-hovers": Population(gamma(0.25, 3), lognormal(0.05, 0.8), 1.2, "near", lognormal(0.03, 0.5)),
    "slow-hovers": Population(
        lognormal(0.95, 0.7), gamma(0.16, 1.5), 1.5, "popular", lognormal(0.14, 0.5), phones=0.2
    ),
    "many-strays": Population(
        either(0.4, gamma(0.2, 6), lognormal(0.7, 0.6)), weibull(0.17, 0.9), 6, "evenly", gamma(0.07, 2)
    ),
    "mostly-phones": Population(
        weibull(0.5, 1.4),
        lognormal(0.08, 1),
        3,
        "near",
        lognormal(0.18, 0.6),
        phones=0.85,
        followers=0.6,
        rests=0.9,
        foreseen=0.35,
        press=lognormal(0.08, 0.3),
    ),
}


class Views(NamedTuple):
    """The pages that are shown by a landing or a click. A step back shows an earlier view again."""

    visit: np.ndarray
    page: np.ndarray
    source: np.ndarray  # the view in which its link was clicked; -1 for a landing
    link: np.ndarray  # that link's column
    asked: np.ndarray  # seconds from the start of the visit to the click
    seconds: np.ndarray  # that the server takes for it
    shown: np.ndarray  # when it would be shown without rules, by the same clock as `asked`


class Traffic(NamedTuple):
    site: Site
    views: Views
    phone: np.ndarray  # this and the next two have a value for each visit
    follows: np.ndarray
    round_trip: np.ndarray
    triggers: dict[str, np.ndarray]  # by eagerness, view and link: seconds from `shown`; infinite for never


def traffic(site: Site, people: Population, visits: int, draw: np.random.Generator) -> Traffic:
    phone, follows = draw.random(visits) < people.phones, draw.random(visits) < people.followers
    round_trip = people.round_trip(draw, visits)
    views, (view, wanted, clicks, began, ended) = _walk(site, people, round_trip, draw)
    on_phone, stays = phone[views.visit[view]], len(view)
    triggers = {
        eagerness: np.full((len(views.page), MOST_LINKS), np.inf, np.float32)
        for eagerness in ("eager", "moderate", "conservative")
    }

    def trigger(eagerness: str, stay: np.ndarray, link: np.ndarray, at: np.ndarray, when: np.ndarray) -> None:
        at = np.maximum(at, began[stay]).astype(np.float32)
        np.minimum.at(triggers[eagerness], (view[stay[when]], link[when]), at[when])

    stay = np.repeat(np.arange(stays), draw.poisson(np.where(on_phone, people.rests, people.strays)))
    link = _strayed_to(site, people, views.page[view[stay]], wanted[stay], draw)
    at, held = draw.uniform(began[stay], ended[stay]), people.stray_hover(draw, len(stay))
    trigger("eager", stay, link, at + EAGER_SECONDS, held >= EAGER_SECONDS)
    trigger("moderate", stay, link, at + MODERATE_SECONDS, on_phone[stay] | (held >= MODERATE_SECONDS))

    stay, pressed = np.arange(stays), ended - people.press(draw, stays)
    entered = ended - people.hover(draw, stays)
    foreseen = on_phone & (draw.random(stays) < people.foreseen)
    trigger("eager", stay, wanted, entered + EAGER_SECONDS, clicks)
    trigger("moderate", stay, wanted, entered + MODERATE_SECONDS, clicks & ~on_phone)
    trigger("moderate", stay, wanted, ended - people.foreseen_by(draw, stays), clicks & foreseen)
    for eagerness in triggers:
        trigger(eagerness, stay, wanted, pressed, clicks)
    triggers["eager"][phone[views.visit]] = 0  # every link is taken to pass through the viewport
    return Traffic(site, views, phone, follows, round_trip, triggers)


def _walk(
    site: Site, people: Population, round_trips: np.ndarray, draw: np.random.Generator
) -> tuple[Views, list[np.ndarray]]:
    """The views, and the stays: each one's view, likeliest link, whether that is clicked, start and end."""
    views, stays = [], []
    links, chances = site.links.tolist(), site.chances.cumsum(axis=1).tolist()

    def show(visit: int, page: int, source: int, link: int, now: float) -> tuple[int, float]:
        seconds = site.seconds[page] * draw.lognormal(0, PAGE_SPREAD)
        views.append((visit, page, source, link, now, seconds, now + seconds + round_trips[visit]))
        return len(views) - 1, views[-1][-1]

    for visit, landing in enumerate(draw.choice(len(links), len(round_trips), p=site.landings)):
        (view, now), clicked = show(visit, landing, -1, 0, 0.0), set()
        while view >= 0:
            _, page, source, *_, shown = views[view]
            began, now = now, now + 1 + _STAY * draw.lognormal(0, _STAY_SPREAD)
            link = bisect(chances[page], draw.random() * chances[page][-1])
            clicks = draw.random() < people.clicks_on and (view, link) not in clicked
            stays.append((view, link, clicks, began - shown, now - shown))
            if clicks:
                clicked.add((view, link))
                view, now = show(visit, links[page][link], view, link, now)
            else:
                view = source if draw.random() < _GOES_BACK else -1
    return Views(*map(np.array, zip(*views, strict=True))), list(map(np.array, zip(*stays, strict=True)))


def _strayed_to(
    site: Site, people: Population, pages: np.ndarray, wanted: np.ndarray, draw: np.random.Generator
) -> np.ndarray:
    """A stray may also land on the link that is clicked later."""
    counts = (site.links >= 0).sum(axis=1)[pages]
    if people.strays_land == "evenly":
        return draw.integers(counts)
    if people.strays_land == "near":
        return (wanted + draw.integers(-3, 4, len(pages))) % counts
    # Each page's chances add up to one, so page n has the stretch from n to n + 1.
    return np.searchsorted(site.chances.cumsum(), pages + draw.random(len(pages))) % MOST_LINKS
