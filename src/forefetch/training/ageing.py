"""What a model lets go of as time passes, so that it stays like one trained on the recent logs alone.

Counts fade by a half-life. What is no count, such as a size or a set of addresses, gives way to newer
evidence or lapses after `max_age`. Only evidence that a URL is private or acts waits for contrary evidence.
"""

from dataclasses import replace

import polars as pl

from forefetch.predict.model import Model
from forefetch.traffic.clock import DAY
from forefetch.traffic.facts import requests, shows_harm
from forefetch.traffic.safety.response_rules import NOISE_SHARE
from forefetch.training.plan import Totals
from forefetch.training.settings import TrainSettings
from forefetch.units import seconds

_CENTURY = 36500.0 * DAY
_FORGOTTEN = 0.1  # what is left of the requests of a URL that never succeeded, when it goes
_TELLING_SUCCESSES = 3  # in one update, to say anew whether a URL is a page


def aged(model: Model, factor: float) -> Model:
    """The model with its counts multiplied by `factor`."""
    if factor == 1:
        return model
    return replace(
        model,
        facts=model.facts.aged(factor),
        sequences=model.sequences.aged(factor),
        clicks=model.clicks.aged(factor),
        variables=model.variables.aged(factor),
    )


def advanced(model: Model, new: Totals, settings: TrainSettings) -> Model:
    """The model made ready for new traffic: its clock moved to that traffic's end, and aged to then."""
    frame, span, clock = model.facts.frame, seconds(settings.max_age), new.clock
    max_age = span if settings.prune else _CENTURY
    history = replace(model.history, half_life=settings.half_life_seconds, max_age=max_age)
    if new.strays and history.end:  # they come after any outage that lay in the gap
        frame = frame.with_columns(pl.col("last_gone").clip(upper_bound=model.clock().end + 0.5))
    if settings.prune and clock.end // span > history.end // span:  # so a set covers one span or two
        frame = frame.with_columns(addresses="new_addresses", visitors="new_visitors")
        frame = frame.with_columns(pl.col("new_addresses", "new_visitors") * 0)
    model = replace(model, facts=replace(model.facts, frame=frame))
    if clock.end > history.end:
        model = aged(model, settings.ageing(clock.end - history.end) if history.end else 1.0)
        history = replace(history, end=clock.end, lag=clock.lag, lag_since=clock.lag_since)
    frame = _superseded(model.facts.frame, new.facts.frame, settings)
    return replace(model, facts=replace(model.facts, frame=frame), history=history)


def _superseded(old: pl.DataFrame, new: pl.DataFrame, settings: TrainSettings) -> pl.DataFrame:
    """The old facts, changed so that a URL's new size or kind wins when they are merged with the `new`.

    Merging alone keeps the largest size, and takes a URL for a page only if all parts do. Refusals of bots
    are raised with a page's successes, or visits by its members would make them look like noise.
    """
    news = new.select("key", "is_page", "successes", "size", "last_seen")
    both = old.join(news, on="key", how="left", suffix="_now", maintain_order="left")
    size, gap = pl.col("size"), pl.col("last_seen_now") - pl.col("last_seen")
    served_since = (gap > 0) & ((pl.col("size_now") > 1) | (size <= 1))  # a 304 shows neither size nor type
    faded = size * pl.lit(settings.ageing(DAY)) ** (gap / DAY)
    refusals, successes = pl.col("refusals"), pl.col("successes")
    bots_refused = refusals > 1.001 * (pl.col("redirects") + pl.col("failures"))
    telling = bots_refused & (refusals >= NOISE_SHARE * successes) & shows_harm() & settings.prune
    least = 1.001 * NOISE_SHARE * (successes + pl.col("successes_now").fill_null(0))
    return both.with_columns(
        refusals=pl.when(telling).then(refusals.clip(least)).otherwise(refusals),
        size=pl.when(served_since).then(faded.ceil().cast(pl.Int64)).otherwise(size),
        is_page=pl.when(served_since & (pl.col("successes_now") >= _TELLING_SUCCESSES))
        .then("is_page_now")
        .otherwise("is_page"),
    ).select(old.columns)


def without_stale(model: Model, max_age: str | float) -> Model:
    """Drop the counts of URLs with no success in `max_age`. Until then, a page that has gone can recover."""
    since, seen = model.history.end - seconds(max_age), pl.col("last_seen")
    sighted = pl.max_horizontal(seen, "last_gone")
    recent = (sighted >= since) | ((sighted == 0) & (requests() > _FORGOTTEN))
    frame = _lapsed(model.facts.frame.filter(recent | shows_harm()), since)
    crawls = model.facts.crawls.filter(
        (pl.max_horizontal("last_public", "last_missing") >= since)
        | (pl.col("last_refused") > pl.col("last_public"))
    )
    facts = replace(model.facts, frame=frame, crawls=crawls)
    kept = keeping(replace(model, facts=facts), frame.filter(seen >= since)["key"])
    # The estimate replays the latest views, and must pay for the rules that led to pages since gone.
    replayed = pl.concat([frame["key"], model.clicks.recent["key"]])
    return replace(kept, clicks=model.clicks.keeping(replayed).since(since))


def _lapsed(frame: pl.DataFrame, since: float) -> pl.DataFrame:
    """The facts, less the failures and visits by crawlers or strangers that are older than `since`."""

    def lapsed(*times: str) -> pl.Expr:
        return (pl.col("last_seen") >= since) & (pl.max_horizontal(times) < since)

    public, signed_in = pl.col("last_public"), pl.col("signed_in")
    # The refusals that a search engine's visit had overruled go with it.
    overruled = (
        lapsed("last_public")
        & (public > 0)
        & (public > pl.max_horizontal("last_refused", "last_missing") - DAY)
    )
    members_only = lapsed("last_stranger") & (pl.col("last_stranger") > 0) & (signed_in > 0)
    return frame.with_columns(
        pl.col("refusals", "last_refused", "last_missing") * ~overruled,
        pl.col("last_public", "crawled", "crawled_bytes") * ~lapsed("last_public"),
        pl.col("last_indexed") * ~lapsed("last_indexed"),
        pl.col("failures") * ~lapsed("last_failed"),
        pl.col("redirects") * ~(lapsed("last_gone") & (pl.col("refusals") == 0)),  # those were all permanent
        signed_in=pl.when(members_only).then("successes").otherwise(signed_in),
        named=pl.when(members_only & (pl.col("named") >= signed_in)).then("successes").otherwise("named"),
    )


def pruned(model: Model, settings: TrainSettings) -> Model:
    """The model within its limits. Sequence counts already are, as they were pruned shard by shard."""
    limit = settings.count_limit
    model = replace(model, clicks=model.clicks.pruned(limit), habits=model.habits.pruned(limit))
    model = replace(model, variables=model.variables.pruned(settings.variable_limit))
    model = replace(model, trends=model.trends.pruned(limit))
    if model.facts.room() <= settings.url_limit:
        return model
    facts = model.facts.pruned(settings.url_limit)
    return keeping(replace(model, facts=facts), facts.frame["key"])


def keeping(model: Model, keys: pl.Series) -> Model:
    """The model with only the counts that lead to the URLs of these keys."""
    return replace(
        model,
        sequences=model.sequences.keeping(keys),
        clicks=model.clicks.keeping(keys),
        habits=model.habits.keeping(keys),
        trends=model.trends.keeping(keys),
    )
