"""From the request table to `Traffic`."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from forefetch.logs.reading import LogInput, as_table, read_counted
from forefetch.logs.table import SCHEMA
from forefetch.options import TrafficOptions
from forefetch.traffic import funnel as stages
from forefetch.traffic.access import OF_PROGRAMS, access_of
from forefetch.traffic.assembly import assemble
from forefetch.traffic.bots.behaviour import Behaviour, bot_rows
from forefetch.traffic.clients.shared_addresses import follow_referrers
from forefetch.traffic.clock import Clock, timeline_of
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.encoding.dictionary import Mask
from forefetch.traffic.encoding.requests import EncodedRequests, encode_requests
from forefetch.traffic.encoding.url_index import UrlIndex, index_urls
from forefetch.traffic.prefetches.views import real_views
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import profile_site

__all__ = ["Traffic", "prepare", "traffic_of"]


def prepare(
    log: LogInput,
    *,
    keep_bots: bool = False,
    by_behaviour: bool = True,
    profile: SiteProfile | None = None,
    lines: int | None = None,
    after: tuple[Clock, float] | None = None,
) -> Traffic:
    """Keep the requests that count, and number their URLs, visitors and visits.

    Without `by_behaviour`, bots and prefetches are known only by their agents and marks. `keep_bots` goes
    further: only marked prefetches are left out, and a visitor is always an address with an agent.
    Parts of one log need one `profile`, from `profile_site`. `lines` heads a table's funnel.
    `after` is the clock of the earlier traffic that this follows, and its number of requests.
    """
    table, lines = _table(log, lines, profile is not None)
    if profile is None:
        profile = profile_site(table)
        for note in profile.notes():
            logging.getLogger("forefetch").warning("%s", note)
    applied = profile if by_behaviour and not keep_bots else profile.without_behaviour()
    applied = replace(applied, shared_addresses=applied.shared_addresses and not keep_bots)
    columns = encode_requests(table, applied)
    index = index_urls(columns, applied)
    people, funnel = _people(columns, index, applied, keep_bots)
    visitor = follow_referrers(columns, index) if applied.follows_referrers else columns.visitor
    views = real_views(columns, index, visitor, people, applied.prefetch_signs)
    access = access_of(columns, index, profile.has_referrers, by_behaviour)
    frames = assemble(columns, index, visitor, people, views, applied, access)
    requests = frames["requests"]
    timeline = timeline_of(requests["time"].to_numpy(), *after or ())
    for name, frame in frames.items():
        if "time" in frame.columns:
            frames[name] = frame.with_columns(time=timeline.times(frame["time"].to_numpy()))
    funnel[stages.WITHOUT_PREFETCHES] = requests.height
    funnel[stages.WITHOUT_PROGRAMS] = requests.height - requests.select(OF_PROGRAMS.sum()).item()
    funnel |= {stages.PAGE_VIEWS: int(requests["view"].sum()), stages.CLICKS: int(requests["click"].sum())}
    return Traffic(
        **frames,
        profile=profile,
        keep_bots=keep_bots,
        funnel=funnel if lines is None else {stages.LINES: lines} | funnel,
        prefetch_use=views.use,
        clock=timeline.clock,
        strays=timeline.strays,
    )


def traffic_of(log: LogInput, options: TrafficOptions) -> Traffic:
    """Read a log and prepare it, as the options of a public call say."""
    table = as_table(log, options.progress, **options.reading())
    return prepare(table, keep_bots=options.keep_bots).only(options.objects)


def _table(log: LogInput, lines: int | None, profiled: bool) -> tuple[pl.DataFrame, int | None]:
    if isinstance(log, pl.DataFrame):
        # Training keeps its text columns encoded.
        encoded = {name: pl.String() for name, kind in log.schema.items() if isinstance(kind, pl.Categorical)}
        return log if profiled and dict(log.schema) | encoded == dict(SCHEMA) else as_table(log), lines
    table, parsed = read_counted(log)
    return table, parsed.lines


def _people(
    log: EncodedRequests, index: UrlIndex, profile: SiteProfile, keep_bots: bool
) -> tuple[Mask, stages.Funnel]:
    """The rows of the visitors who count, and the funnel down to them."""
    people = ~log.ours
    counted = log.succeeded & ~index.own
    funnel = {stages.REQUESTS: len(people), stages.SUCCESSES: int(log.succeeded.sum())}
    funnel[stages.WITHOUT_OWN] = int((counted & people).sum())
    if not keep_bots:
        people &= ~log.named_bot
        funnel[stages.WITHOUT_NAMED_BOTS] = int((counted & people).sum())
    if profile.bot_signs:
        behaviour = Behaviour(log, index, profile.own_hosts, profile.assetless_hosts)
        for name in profile.bot_signs:
            people &= ~bot_rows(behaviour, name, profile.bot_signs)
            funnel[f"without {name}"] = int(np.count_nonzero(counted & people))
    return people, funnel
