"""What is assumed about pointers and phones until it is measured, and the wait that a rule then saves.

The hover times are published ones. Before 371 clicks in the AdSERP data the median was 463 ms, with quartiles
of 282 and 697 ms; one person's browsing had 319 ms, and a sample of the Attentive Cursor data 591 ms. In that
sample, 0.3 to 0.5 other links were held for 200 ms for each click, and a press took 103 to 127 ms. Nothing
is published for phones, so their figures are guesses: the viewport triggers depend on a site's layout.
"""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PRESS_SECONDS = 0.115  # from pointer or finger down to the click; every document rule fetches by then
HOVER_SECONDS, HOVER_SPREAD = 0.463, 0.67  # the median hover before a click; the deviation of its logarithm
QUICK_HOVER_SECONDS, SLOW_HOVER_SECONDS = 0.319, 0.591  # other medians, for the ends of an interval
SKIMS, SKIM_SECONDS, SKIM_SPREAD = 2, 0.08, 1.1  # links hovered and not clicked, for each click
ROUND_TRIP_SECONDS = 0.05  # of the network, which a logged duration leaves out
UNLOGGED_PAGE_SECONDS = 0.5
UNLOGGED_FOLLOWERS = 0.75  # about the share of today's page views that are Chromium's

_HOVER_FACTORS = np.exp([HOVER_SPREAD * NormalDist().inv_cdf((n + 0.5) / 100) for n in range(100)])


class Eagerness(NamedTuple):
    """When a tier fetches on one kind of device, and so what it saves and wastes."""

    delay: float  # the hover that it waits for
    waste: float  # the pages fetched in vain for each click, if the rule covers every link
    lead: float = 0.0  # the share of the remaining wait that it also saves; if negative, of the saving lost
    hover: float = HOVER_SECONDS
    doubt: float = 1.0  # how much of the published range of hovers is still open

    def saved(self, wait: Floats, pace: float = 1.0) -> Floats:
        """The expected seconds saved of each click's `wait`, if hovers are `pace` times as long."""
        hovers = self.hover * pace**self.doubt * _HOVER_FACTORS
        leads = np.concatenate([[0], np.maximum(hovers - self.delay, PRESS_SECONDS)])
        pointed = np.interp(wait, leads, np.minimum(leads[:, None], leads[1:]).mean(axis=1))
        return np.asarray(pointed + self.lead * (wait - pointed if self.lead > 0 else pointed))


def _after_hover(delay: float) -> Eagerness:
    return Eagerness(delay, SKIMS * (1 - NormalDist().cdf(np.log(delay / SKIM_SECONDS) / SKIM_SPREAD)))


PRESS = Eagerness(np.inf, 0)


class Spread(NamedTuple):
    """Where passing hovers fall: a link gets `popular` times its share of the page's clicks, and `even` more.

    Pointers cross unpopular links too, so half of the hovers are taken to be spread over 30 links.
    """

    popular: float = 0.5
    even: float = 0.5 / 30


class Deployed(NamedTuple):
    """What the log shows of the rules that a device has now."""

    immediate: float  # the share of clicks that this tier serves
    eager: float
    waste: float  # the least that immediate rules may waste for each use


class Device(NamedTuple):
    name: Literal["pointer", "touch"]
    moderate: Eagerness
    eager: Eagerness
    immediate: Eagerness = Eagerness(np.inf, 1, lead=1)  # its waste is a multiple of what a replay shows
    press: Eagerness = PRESS
    round_trip: float = ROUND_TRIP_SECONDS
    spread: Spread = Spread()
    deployed: Deployed | None = None


POINTER = Device("pointer", _after_hover(0.2), _after_hover(0.01))
TOUCH = Device("touch", Eagerness(np.inf, 0.05, 0.02), Eagerness(np.inf, 15, 0.5))  # by what is in view
