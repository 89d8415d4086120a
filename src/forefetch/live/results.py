"""What the live pipeline gives for a batch. These are plain values, which can be sent to another process."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.mining.events import Events, Forecast


class Link(NamedTuple):
    """What an item stands for. A URL with no host is on the host of the request in `row`."""

    item: int
    url: str
    row: int  # the place in the batch of the latest request that asked for it, or led to a guess of it
    size: int
    safe: bool  # whether it may be fetched ahead
    served: bool  # some visitor has got it

    @property
    def target(self) -> str:
        """The URL from its path on."""
        if not self.url.startswith("http://"):
            return self.url
        return "/" + self.url.removeprefix("http://").partition("/")[2]


class JudgedForecast(NamedTuple):
    events: Events
    forecast: Forecast
    rows: NDArray[np.int32]  # for each event, its request's place in the batch
    renumbered: bool  # all items of earlier forecasts have lost their meaning
    links: list[Link]  # for the guesses, and the safe items requested, unless the same was said lately
    people: int  # how many of the requests were people's own, and so were learned from
