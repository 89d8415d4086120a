"""What is assumed about pointers and phones, which no log shows, and the wait that a hover rule then saves.

The pointer's figures are fitted to two published ones. By instant.page, half of the links hovered for 65 ms
are clicked, over 300 ms later on average. By Shopify, fetching after 200 ms adds 14% to page requests.
The figures for phones are guesses.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PRESS_SECONDS = 0.08  # from pointer down to click; every document rule fetches by then
HOVER_SECONDS, HOVER_SPREAD = 0.3, 0.6  # the median hover before a click, and the deviation of its logarithm
QUICK_HOVER_SECONDS, SLOW_HOVER_SECONDS = 0.2, 0.45  # other medians, for the ends of an interval
SKIMS, SKIM_SECONDS, SKIM_SPREAD = 2, 0.065, 1.1  # links hovered and not clicked, for each click
ROUND_TRIP_SECONDS = 0.05  # of the network, which a logged duration leaves out
UNLOGGED_PAGE_SECONDS = 0.5

_HOVER_FACTORS = np.exp([HOVER_SPREAD * NormalDist().inv_cdf((n + 0.5) / 100) for n in range(100)])


class Eagerness(NamedTuple):
    """When a rule fetches. A phone has no pointer, and goes by the links in view."""

    delay: float  # the hover that it waits for
    phone_hits: float  # the share of taps whose page a phone has fetched by then
    phone_waste: float  # the other pages that a phone fetches, for each tap

    def saved(self, wait: Floats, phone: Floats, hover: float = HOVER_SECONDS) -> Floats:
        """The expected seconds saved of each click's `wait`; `phone` is the chance that it is a tap."""
        leads = np.concatenate([[0], np.maximum(hover * _HOVER_FACTORS - self.delay, PRESS_SECONDS)])
        pointed = np.interp(wait, leads, np.minimum(leads[:, None], leads[1:]).mean(axis=1))
        tapped = self.phone_hits * wait + (1 - self.phone_hits) * np.minimum(wait, PRESS_SECONDS)
        return np.asarray(pointed + phone * (tapped - pointed))

    def waste(self, phone: Floats) -> Floats:
        """The expected pages fetched in vain for each click, if the rule covers every link."""
        long_enough = 1 - NormalDist().cdf(np.log(self.delay / SKIM_SECONDS) / SKIM_SPREAD)
        return (1 - phone) * SKIMS * long_enough + phone * self.phone_waste


EAGER = Eagerness(0.01, 0.5, 4)
MODERATE = Eagerness(0.2, 0.25, 1)
CONSERVATIVE = Eagerness(np.inf, 0, 0)


def assumptions(page_seconds: float | None, phones: float, signed_in: float | None) -> tuple[str, ...]:
    """The assumptions as sentences. `page_seconds` is the log's median; `phones` is a share of the clicks.

    `signed_in` is the share of page views by people who are signed in; None if the log says so of all.
    """
    visitors = (
        "The log has everyone signed in, which is taken to be at a proxy and not on the site: only strangers "
        "fetch a link before it is pressed"
        if signed_in is None
        else f"Signed-in visitors, who fetch a link only as it is pressed, make {signed_in:.0%} of the "
        "page views; nobody else has an unknown cookie"
    )
    pages = (
        f"The log has no page times, so a page is taken to need {UNLOGGED_PAGE_SECONDS * 1000:.0f} ms"
        if page_seconds is None
        else f"Page times are the log's (median {page_seconds * 1000:,.0f} ms)"
    )
    return (
        f"{pages}, and the network {ROUND_TRIP_SECONDS * 1000:.0f} ms more.",
        f"A pointer rests on a link for a median of {HOVER_SECONDS * 1000:.0f} ms before the click; the "
        f"interval allows {QUICK_HOVER_SECONDS * 1000:.0f} to {SLOW_HOVER_SECONDS * 1000:.0f} ms. It passes "
        f"over {SKIMS} other links for each click, for a median of {SKIM_SECONDS * 1000:.0f} ms.",
        f"Phones make {phones:.0%} of the clicks, and fetch links in view. As a guess, they have "
        f"{MODERATE.phone_hits:.0%} of tapped pages ready for {MODERATE.phone_waste:g} wasted fetch a tap, "
        f"or under eager rules {EAGER.phone_hits:.0%} for {EAGER.phone_waste:g}.",
        f"{visitors}. Every browser follows Speculation Rules.",
    )
