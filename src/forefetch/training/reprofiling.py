"""Revising a model's `SiteProfile` with each update, since sites and their log formats change.

A few lines can show that something is there, such as a new field, but not that something is missing. So what
an update shows is taken at once, and any other change once enough visits in a row have spoken for it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from forefetch.traffic import kinds
from forefetch.traffic.funnel import WITHOUT_NAMED_BOTS
from forefetch.traffic.prefetches.unmarked import INSTANT
from forefetch.traffic.prepare import prepare
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import MOST_SHAPES, profile_site
from forefetch.traffic.sites import SITE_SHARE

_FIELDS = ("has_agents", "forwarded_hops", "has_referrers")  # that a log may gain
_BEHAVIOUR = ("shared_addresses", "bot_signs", "assetless_hosts", "prefetch_signs")
_ENOUGH_VISITS = 20
_SUSPECT_REQUESTS_PER_VISIT = (
    600  # or a site whose people all came to look like bots would never be relearned
)
_ENOUGH_OF_A_SHAPE = 10
_NEW_SITE_SHARE = 0.2  # of the model's requests
_MOST_HOSTS = 1000


class ProfileRevision:
    """The `profile` that holds once some new requests are in, and the `doubts` about it that remain.

    `doubts` has, for each decision, the evidence against it that the last updates in a row have brought.
    `sample` is a request table of whole visitors, and stands for `scale` times as many requests. `earlier`
    is the number of requests that the model holds. With `chosen`, the user has picked the site.
    """

    def __init__(
        self,
        old: SiteProfile,
        doubts: dict[str, float],
        sample: pl.DataFrame,
        scale: float,
        earlier: float,
        chosen: bool,
    ) -> None:
        self._old, self._new, self.doubts = old, profile_site(sample), dict(doubts)
        self._sample, self._scale, self._earlier, self._chosen = sample, scale, earlier, chosen
        decided = self._decisions() | self._sites()
        if decided["shared_addresses"]:  # one bot would condemn everyone who has its agent
            decided |= {"bot_signs": (), "prefetch_signs": ()}
        self.profile = replace(old, asset_shapes=self._asset_shapes(), **decided)

    def _decisions(self) -> dict[str, Any]:
        old, new = self._old, self._new
        gained = {name for name in _FIELDS if getattr(new, name) and not getattr(old, name)}
        if old.shared_addresses and "forwarded_hops" in gained:  # visitors can be told apart at last
            gained |= {*_BEHAVIOUR}
        if INSTANT in new.prefetch_signs:  # rules were deployed
            gained.add("prefetch_signs")
        decided = {}
        for name in (*_FIELDS, *_BEHAVIOUR, "behind_cloudflare"):
            differs = getattr(new, name) != getattr(old, name)
            evidence = None if name in gained or not differs else self._visits
            decided[name] = getattr(new if self._yields(name, evidence, _ENOUGH_VISITS) else old, name)
        return decided

    def _sites(self) -> dict[str, Any]:
        old, new = self._old, self._new
        adopted = {
            name: getattr(new, name) for name in ("sites", "other_share", "own_hosts", "absolute_urls")
        }
        both = tuple(sorted(list(dict.fromkeys(new.own_hosts + old.own_hosts))[:_MOST_HOSTS]))
        if not new.sites:
            return {}
        if self._chosen or not old.sites or (old.absolute_urls and new.absolute_urls):
            self._yields("sites")
            return adopted
        is_same = not set(new.sites).isdisjoint(old.own_hosts)
        if old.absolute_urls or (not is_same and self._sample["host"].count()):
            # The other sites have gone, or this one has moved. Meanwhile their hosts keep URLs apart.
            lasts = self._yields("sites", self._requests, _NEW_SITE_SHARE * self._earlier)
            return adopted if lasts else {"own_hosts": both if old.absolute_urls else old.own_hosts}
        if new.absolute_urls:  # the model stays with its site, and the URLs of others keep their hosts
            self._yields("sites")
            return {}
        if new.mixed and not old.mixed:
            needed = SITE_SHARE * (self._earlier + self._requests)
            changes = self._yields("sites", self._requests * new.other_share, needed)
        else:
            changes = self._yields("sites", self._visits if old.mixed > new.mixed else None, _ENOUGH_VISITS)
        lost = self._visits if set(old.own_hosts) - set(new.own_hosts) else None
        hosts = new.own_hosts if self._yields("own_hosts", lost, _ENOUGH_VISITS) else both
        return (adopted if changes else {}) | {"own_hosts": hosts}

    def _asset_shapes(self) -> tuple[str, ...]:
        """A shape comes or goes once an update has enough requests of it; in a large one, it comes anyway."""
        old, new = self._old.asset_shapes, self._new.asset_shapes
        if set(old) == set(new):
            return old
        urls = self._sample.filter(pl.col("status").fill_null(200) == 200, pl.col("referrer").is_not_null())
        counts = urls.select(shape=kinds.shape(pl.col("url")))["shape"].value_counts()
        common = set(counts.filter(pl.col("count") >= _ENOUGH_OF_A_SHAPE)["shape"])
        added = [shape for shape in new if shape in old or shape in common or self._visits >= _ENOUGH_VISITS]
        return tuple(dict.fromkeys([*added, *(shape for shape in old if shape not in common)]))[:MOST_SHAPES]

    def _yields(self, decision: str, evidence: float | None = None, needed: float = 0) -> bool:
        """Whether an earlier decision gives way, with this further evidence against it; None settles it."""
        doubt = self.doubts.pop(decision, 0.0)
        if evidence is None or doubt + evidence >= needed:
            return True
        self.doubts[decision] = doubt + evidence
        return False

    @cached_property
    def _traffic(self) -> tuple[pl.DataFrame, int]:
        """The requests of people, by what the model knows of bots; and the number that may be people's."""
        bot_signs = () if self._new.shared_addresses else self._old.bot_signs
        traffic = prepare(self._sample, profile=replace(self._new, bot_signs=bot_signs))
        return traffic.requests, traffic.funnel[WITHOUT_NAMED_BOTS]

    @property
    def _requests(self) -> float:
        return self._traffic[0].height * self._scale

    @cached_property
    def _visits(self) -> float:
        """How many visits bear witness. One of a single request shows nothing."""
        people, possible = self._traffic
        visits = int((people["visit"].unique_counts() > 1).sum())
        return (visits + (possible - people.height) / _SUSPECT_REQUESTS_PER_VISIT) * self._scale
