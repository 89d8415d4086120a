"""What the proxy has done since it started."""

from collections import Counter
from dataclasses import dataclass, field

from forefetch.http.messages import Fields
from forefetch.http.strangers import Cause, Strangers

MAX_NAMES = 1000
SHOWN_NAMES = 20
LONGEST_NAME = 80
# The words that nginx logs.
HIT, STALE, MISS, EXPIRED, REVALIDATED, BYPASS = "HIT", "STALE", "MISS", "EXPIRED", "REVALIDATED", "BYPASS"
OWN = "-"  # the proxy's own answer, such as a refusal
OUTCOMES = (HIT, STALE, MISS, EXPIRED, REVALIDATED, BYPASS, OWN)


class PersonalCauses:
    """Counts which cookies and headers made requests bypass the cache.

    Clients choose the names, so the rarer half is forgotten whenever there are too many.
    """

    def __init__(self, strangers: Strangers) -> None:
        self._strangers = strangers
        self._counts = Counter[Cause]()

    def count(self, fields: Fields) -> None:
        for kind, name in self._strangers.causes(fields):
            self._counts[Cause(kind, name[:LONGEST_NAME])] += 1
        if len(self._counts) > MAX_NAMES:
            self._counts = Counter(dict(self._counts.most_common(MAX_NAMES // 2)))

    def commonest(self, kind: str) -> dict[str, int]:
        """Requests by the name of the cookie or header, most first."""
        named = [(cause.name, count) for cause, count in self._counts.most_common() if cause.kind == kind]
        return dict(named[:SHOWN_NAMES])


@dataclass(slots=True)
class Stats:
    requests: Counter[str] = field(default_factory=Counter)  # by outcome
    sent_bytes: Counter[str] = field(default_factory=Counter)
    request_seconds: float = 0.0
    requests_personal: int = 0  # bypassed only because they were not strangers'
    evictions: int = 0
    prefetches_started: int = 0
    refreshes_started: int = 0  # those of them that renewed a copy before it expired
    prefetches_used: int = 0
    prefetches_late: int = 0  # asked for while still on their way
    prefetches_wasted: int = 0  # failed, or dropped before anyone asked
    prefetches_skipped: int = 0  # never sent, because the origin was busy or failing
    requests_learned: int = 0
    requests_of_bots: int = 0  # or browsers' prefetches
    requests_not_learned: int = 0  # the learner was behind
    log_lines_lost: int = 0
    model_saves: int = 0


def hit_share(counts: Counter[str]) -> float:
    """Of all that the cache could have answered, the share that did not wait for the origin."""
    lookups = counts.total() - counts[BYPASS] - counts[OWN]
    return (counts[HIT] + counts[STALE]) / lookups if lookups else 0.0
