"""`forefetch.habits`: each visitor's habits and current interests, and the rules between them."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forefetch.calls import taking
from forefetch.errors import ForefetchError
from forefetch.habit_rules.itemsets import mine, rules_of
from forefetch.habit_rules.settings import HabitSettings
from forefetch.habit_rules.trends import SITE_SUPPORT, site_decay
from forefetch.habit_rules.tuning import DECAYS, SUPPORTS, WINDOWS, Tuning, tune_habits
from forefetch.habit_rules.windows import Windows, windows_of
from forefetch.logs.reading import LogInput
from forefetch.options import HabitOptions
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.prepare import traffic_of
from forefetch.traffic.split import split
from forefetch.units import share

DEFAULT_MAX_SIZE = 3
TIE = 12  # shares that agree to this many decimals differ only in the order of their sums
_DYNAMIC = r"(?i)\?|/cgi-bin/|\.(?:jspx?|as[hmp]x|asp|php\d?|phtml|cgi|pl|cfm|do|action)(?:$|[/;])"
_log = logging.getLogger("forefetch")


@dataclass(frozen=True)
class HabitListing:
    """What `habits` found. In every frame the most active visitor comes first, and the strongest row."""

    settings: HabitSettings
    visitors: pl.DataFrame  # visitor, client, agent, windows, and limited_to_size where a limit applied
    itemsets: pl.DataFrame  # visitor, urls, support, plain_support, windows, kind
    faded: pl.DataFrame  # the same but for kind: sets that are frequent only without weights
    rules: pl.DataFrame  # visitor, antecedent, consequent, support, confidence, lift
    tuning: Tuning | None = None


@taking(HabitOptions)
def habits(log: LogInput, options: HabitOptions) -> HabitListing:
    """Mine weighted association rules for every visitor, one `visitor`, the `top` busiest, or all `pooled`.

    When pooled, weights by default halve over a tenth of the log.
    """
    window, decay, min_support = options.window, options.decay, options.min_support
    settings = HabitSettings(min_windows=options.min_windows, age_idle=options.age_idle)
    settings, min_confidence = settings.given(window, decay, min_support), share(options.min_confidence)
    traffic = _traffic(log, options)
    tuning = None
    if options.tune:
        tuning = tune_habits(
            split(traffic, options.train),
            settings,
            WINDOWS if window is None else [settings.window],
            DECAYS if decay is None else [settings.decay],
            SUPPORTS if min_support is None else [settings.min_support],
        )
        settings = tuning.settings
    windows = windows_of(traffic.requests, settings.window)
    if options.pooled:
        windows = windows.pooled()
        suited = replace(settings, decay=site_decay(windows, options.age_idle), min_support=SITE_SUPPORT)
        settings = suited.given(None, decay, min_support)
    visitors = _site_name(windows) if options.pooled else _visitor_names(traffic, windows)
    if options.visitor is not None:
        visitors = _named(visitors, options.visitor)
    visitors = _most_active(visitors, settings, options.top)
    listing = _listing(visitors, windows, traffic.items["url"], settings, options, min_confidence)
    return replace(listing, tuning=tuning)


def _traffic(log: LogInput, options: HabitOptions) -> Traffic:
    traffic = traffic_of(log, options).not_empty()
    if not traffic.timed:
        raise ForefetchError("Habits need the time of each request, and a clickstream has none.")
    traffic = _without_dynamic_pages(traffic) if options.drop_dynamic else traffic
    if traffic.requests.is_empty():
        raise ForefetchError("Every request is for a dynamic page, so --drop-dynamic leaves none.")
    return traffic


def _without_dynamic_pages(traffic: Traffic) -> Traffic:
    """The paper's cleaning: no URL with a query, or of a script such as a JSP, ASP or PHP page."""
    dynamic = traffic.items["url"].str.contains(_DYNAMIC)
    return replace(traffic, requests=traffic.requests.filter(~dynamic.gather(traffic.requests["item"])))


def _visitor_names(traffic: Traffic, windows: Windows) -> pl.DataFrame:
    """A row for each group. A visitor goes by their address, with the agent where several share it."""
    client, agent = pl.col("client").fill_null("-"), pl.col("agent").replace("", None)
    named = traffic.visitors.select(
        visitor=pl.when(client.is_duplicated() & agent.is_not_null())
        .then(pl.format("{} ({})", client, agent))
        .otherwise(client),
        client=client,
        agent=agent,
    )
    return named[windows.owner].with_columns(owner=windows.owner, windows=windows.per_group())


def _site_name(site: Windows) -> pl.DataFrame:
    nobody = pl.lit(None, pl.String)
    groups = pl.DataFrame({"owner": site.owner, "windows": site.per_group()})
    return groups.select(
        pl.lit("site").alias("visitor"), nobody.alias("client"), nobody.alias("agent"), pl.all()
    )


def _named(visitors: pl.DataFrame, name: str) -> pl.DataFrame:
    """The visitor of this name, or all those at this address."""
    found = visitors.filter((pl.col("visitor") == name) | (pl.col("client") == name))
    if found.is_empty():
        raise ForefetchError(
            f"No request of visitor {name!r} counts. Give a client address as the log has it; "
            "--keep-bots and --objects all make more requests count."
        )
    return found


def _most_active(visitors: pl.DataFrame, settings: HabitSettings, top: int | None) -> pl.DataFrame:
    regular = visitors.filter(pl.col("windows") >= settings.min_windows)
    if regular.is_empty():
        message = "Habits take at least %d windows with requests (--min-windows); the most here is %s."
        _log.warning(message, settings.min_windows, visitors["windows"].max())
    return regular.sort("windows", "visitor", descending=[True, False])[:top]


def _listing(
    visitors: pl.DataFrame,
    windows: Windows,
    urls: pl.Series,
    settings: HabitSettings,
    options: HabitOptions,
    min_confidence: float,
) -> HabitListing:
    windows, urls = _alphabetical(windows.select(np.isin(windows.owner, visitors["owner"].to_numpy())), urls)
    max_size, max_sets = None if options.maximal else options.max_size or DEFAULT_MAX_SIZE, options.max_sets
    found = mine(windows, settings, max_size, max_sets)
    sets = ruling = found.frame()
    limited = found.limited
    if options.maximal:
        # Maximal sets lack the subsets that confidence needs, so this view has the paper's rules: URL -> URL.
        pairs = mine(windows, settings, 2, max_sets, repeated_only=True)
        ruling = pairs.frame()
        _warn_of_limit(visitors, dict.fromkeys(pairs.limited, "no rules are listed"), max_sets)
    _warn_of_limit(visitors, {owner: _what_fits(size) for owner, size in limited.items()}, max_sets)
    order = visitors.select("owner", "visitor").with_row_index("rank")
    sets = _named_sets(sets.join(order, on="owner"), urls)
    size_reached = pl.col("owner").replace_strict(limited, default=None, return_dtype=pl.Int64)
    return HabitListing(
        settings,
        visitors.with_columns(limited_to_size=size_reached).drop("owner"),
        itemsets=sets.filter(pl.col("kind") != "faded"),
        faded=sets.filter(kind="faded").drop("kind"),
        rules=_named_rules(rules_of(ruling, min_confidence).join(order, on="owner"), urls),
    )


def _alphabetical(windows: Windows, urls: pl.Series) -> tuple[Windows, pl.Series]:
    """Renumber the items, so that sorting numbers sorts URLs. `mine` orders each window anew."""
    number = (urls.rank("ordinal") - 1).cast(pl.Int32).to_numpy()
    return windows._replace(item=number[windows.item]), urls.sort()


def _as_urls(items: str, urls: pl.Series) -> pl.Expr:
    return pl.col(items).list.eval(pl.element().replace_strict(pl.int_range(len(urls), eager=True), urls))


def _named_sets(sets: pl.DataFrame, urls: pl.Series) -> pl.DataFrame:
    strength = pl.when(kind="faded").then("plain_support").otherwise("support").round(TIE)
    ranked = sets.sort("rank", "kind", -strength, "size", "items")
    columns = ("support", "plain_support", "windows", pl.col("kind").cast(pl.String))
    return ranked.select("visitor", _as_urls("items", urls).alias("urls"), *columns)


def _named_rules(rules: pl.DataFrame, urls: pl.Series) -> pl.DataFrame:
    antecedent = pl.col("antecedent")
    ranked = rules.sort(
        "rank", -pl.col("confidence", "support").round(TIE), antecedent.list.len(), antecedent, "consequent"
    )
    sides = (_as_urls("antecedent", urls), urls.gather(ranked["consequent"]).alias("consequent"))
    return ranked.select("visitor", *sides, "support", "confidence", "lift")


def _what_fits(size: int) -> str:
    if size == 0:
        return "no maximal sets are listed"
    return f"only sets of up to {size} URL{'s' * (size > 1)} are listed (--maximal shows the largest)"


def _warn_of_limit(visitors: pl.DataFrame, outcomes: dict[int, str], limit: int) -> None:
    affected = visitors.filter(pl.col("owner").is_in(list(outcomes)))
    for owner, name in affected.select("owner", "visitor").head(3).iter_rows():
        _log.warning(
            "%s is past the limit of %s sets (--max-sets), so %s.", name, f"{limit:,}", outcomes[owner]
        )
    if affected.height > 3:
        _log.warning("So are %d more visitors.", affected.height - 3)
