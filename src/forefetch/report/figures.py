"""Numbers, text from logs and the rows of tables, as the terminal and the report both show them."""

import math
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from forefetch.units import counted as counted

if TYPE_CHECKING:
    import polars as pl

    from forefetch.browser.rules.estimate import Choice, ChoiceName, Estimate
    from forefetch.browser.rules.plan import RulePlan
    from forefetch.experiment.result import Measurement

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WAIT_HEADINGS = ["with", "wait per click", "saved per click", "interval", "more page requests"]
CASE_HEADINGS = ["after", "comes", "times", "confidence"]
TIER_HEADINGS = ["tier", "device", "fetched", "used", "share used", "median wait", "median saved"]
ROUTE_HEADINGS = ["route", "time to", "views", "mean", "95% interval", "median", "75th percentile"]
TOLD_BY = {
    "no-sign-in": "The site shows no sign-in, so all visitors fetch early.",
    "cookie": "Visitors fetch early unless they have a sign-in cookie.",
    "page": "Visitors fetch early while their page offers to sign in.",
    "application": "Visitors fetch early unless the application says that they are signed in, as the "
    "estimate assumes. Django says so by itself, and WSGI and ASGI through signed_in=. Without that, a "
    "visitor with any unknown cookie fetches a link only as it is pressed.",
    "nothing": "",
}
FOR_BROWSERS_ALONE = (
    "Routes and rules are for browsers, and only their page views make one safe. "
    "For players, apps and package managers, use serve or warm --follow."
)

CHOICE_NAMES: dict["ChoiceName", str] = {
    "nothing": "nothing",
    "hover": "the plain hover rule",
    "eager": "the plain eager rule",
    "forefetch": "these rules",
}
_ON_DEVICE = {"pointer": "with a pointer", "touch": "by touch"}
_METRICS = {"ttfb": "first byte", "lcp": "largest paint"}
_STATISTICS = {"mean": "mean", "median": "median", "p75": "75th percentile"}
POLICY_NAMES = {
    "gdsf": "a plain cache",
    "warmer": "a cache and the warmer",
    "forefetch": "the proxy",
    "refresh-ahead": "refresh-ahead",
    "stale-while-revalidate": "stale-while-revalidate",
}
POLICY_MEANINGS = {
    "lru": "Drops what was used longest ago, as most caches do.",
    "gd-size": "Drops large files first.",
    "gdsf": "Keeps what is small and often requested.",
    "predictive-gdsf": "Like gdsf, and also keeps what visitors are likely to ask for next.",
    "predictive-gdsf-prefetch": "The same, and fetches its likeliest guesses ahead.",
    "forefetch": "What the proxy runs: keeps and fetches by forecast, within a limit on extra requests.",
}
PREDICTOR_MEANINGS = {
    "popular": "the most requested URLs",
    "markov": "what most often followed the last URL",
    "cb1": "by a rule on the last request",
    **{f"cb{length}": f"by a rule on the last {length} requests" for length in range(2, 6)},
    "longest-match": "by the longest rule that fits",
    "most-confident": "by the surest rule that fits",
    "blend": "by the whole visit, trends and more, weighed together",
}


def printable(text: str) -> str:
    """Spell out control characters, so that a URL cannot move the cursor or reorder a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: float) -> str:
    return f"{number:,.0f}"


def percent(share: float) -> str:
    """Whole percent, except near the ends, where rounding would say none or all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def exact_percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def change(share: float) -> str:
    """A relative change in a count."""
    return f"{percent(abs(share))} {'fewer' if share < 0 else 'more'}" if share else "no more"


def size(number: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if number >= scale * 0.9995:
            return f"{number / scale:,.{0 if number >= 9.95 * scale else 1}f} {unit}"
    return f"{number:.0f} B"


def milliseconds(number: float) -> str:
    return f"{number:,.0f} ms"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def days(first: float, last: float) -> str:
    """The days of a period given in seconds since 1970, in UTC."""
    try:
        start, end = (_EPOCH + timedelta(seconds=time) for time in (first, last))
    except OverflowError:
        return "with dates beyond the calendar"
    whole = f"{end.day} {end:%b %Y}"
    if start.date() == end.date():
        return whole
    return f"{start.day} {start:{'%b' if start.year == end.year else '%b %Y'}} to {whole}"


def lifetime(seconds: float) -> str:
    """How long a copy is fresh."""
    if seconds in (0, math.inf):
        return "no expiry seen" if seconds else "not cacheable"
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds % length == 0 or seconds >= 5 * length:
            return counted(seconds / length, unit)
    return counted(seconds, "second")


def age(seconds: float) -> str:
    return lifetime(max(1, round(seconds)))


def lifetime_shares(shares: dict[float, float]) -> str:
    """The most common lifetimes, with the share of requests that has each."""
    return ", ".join(f"{lifetime(seconds)} ({percent(shares[seconds])})" for seconds in list(shares)[:4])


def wait_rows(estimate: "Estimate") -> list[tuple[str, ...]]:
    return [
        (
            CHOICE_NAMES[choice.name],
            milliseconds(choice.wait_ms),
            milliseconds(choice.saved_ms),
            saved_interval(choice) if choice.saved_ms else "-",
            percent(choice.extra_requests),
        )
        for choice in map(estimate.choice, CHOICE_NAMES)
    ]


def beside_the_plain_rules(plan: "RulePlan") -> str:
    """Sentences on what the plain rules of `wait_rows` are, and on the devices."""
    ours = {name: choices[2] for name, choices in plan.estimate.by_device.items() if choices}
    devices = " and ".join(
        f"{milliseconds(one.saved_ms)} {_ON_DEVICE[name]} for {percent(one.extra_requests)} more requests"
        for name, one in ours.items()
    )
    urls, examples = plan.estimate.unguarded, ", ".join(plan.linked_actions)
    wrongly = (
        f"{counted(urls, 'action or private page', 'actions and private pages')} of this log"
        f"{f', such as {examples}' * bool(examples)}, and "
    )
    return (
        f"{f'These rules save {devices}. ' * (len(ours) > 1)}The plain rules have the same exclusions. "
        f"Without them, a rule would also fetch {wrongly * bool(urls)}any link of a signed-in visitor."
    )


def on_naming(plan: "RulePlan") -> str:
    """Sentences on what no rule names for lack of evidence that it is public; empty if nothing lacks it."""
    counts = {"safe route": len(plan.unproven), "page": plan.unproven_pages}
    if not (lacking := " and ".join(counted(number, noun) for noun, number in counts.items() if number)):
        return ""
    if plan.site.observed.time:
        return (
            f"Nothing shows {lacking} to be public, so no rule names them. A link or a sitemap would; "
            "--public is for a site with no private pages."
        )
    return (
        f"The log does not show {lacking} to be public, so no rule names them. Add --site with the site's "
        "address to find out, or --public if it has no private pages."
    )


def further_gains(plan: "RulePlan") -> list[str]:
    """Sentences on what holds the rules back, and what the operator would gain by lifting that."""

    def gain(choice: "Choice | None") -> str:
        return (
            f" The rules would then save {milliseconds(choice.saved_ms)} per click, for "
            f"{percent(choice.extra_requests)} more page requests."
            if choice
            else ""
        )

    sentences = list(filter(None, [on_naming(plan)]))
    if plan.members.told_by == "nothing" and plan.routes:
        ask = "Export with --site, which asks whether the pages tell, or name"
        remedy = f"{f'The pages do not tell, as {plan.doubt}. Name' if plan.doubt else ask} the cookie"
        remedy += " that only signed-in visitors have with --signed-in-cookie."
        sentences.append(
            "Nothing shows who is signed in, so a visitor with any unknown cookie fetches a link only as it "
            f"is pressed. {remedy}{gain(plan.estimate.if_told)}"
            if plan.fetches_early
            else f"A server that can tell who is signed in may fetch earlier.{gain(plan.estimate.if_told)}"
        )
    if plan.remembering:
        routes = ", ".join(
            f"{route.pattern} (by {name})" for route, name in list(plan.remembering.items())[:3]
        )
        sentences.append(
            f"Links wait for the press on routes that remember a view in a cookie: {routes}. If a hover may "
            f"count as a view, name their pages with --allow.{gain(plan.estimate.if_allowed)}"
        )
    if plan.left_out:
        sentences.append(
            f"{counted(plan.left_out, 'safe route')} did not fit the rules, which are kept small and quick."
        )
    return sentences


def case_rows(cases: "pl.DataFrame") -> list[tuple[str, ...]]:
    rows = cases.select("problem", "solution", "count", "confidence").iter_rows()
    return [(problem, solution, count(times), percent(share)) for problem, solution, times, share in rows]


def saved_interval(choice: "Choice") -> str:
    return "{:,.0f} to {:,.0f} ms".format(*choice.saved_interval)


def about_the_groups(result: "Measurement") -> str:
    """Sentences on who took part in an experiment."""
    sizes = (
        f"{counted(result.rules.visitors, 'visitor')} had the rules, and {count(result.control.visitors)}, "
        f"chosen by lot, had {result.control_had}."
    )
    if result.tiers.height or not result.rules.prefetched:
        return sizes
    return (
        f"{sizes} With the rules, {percent(result.rules.prefetched)} of page views came from a prefetch. Its "
        "tier is not known, so it may have begun only as the link was pressed, which saves little."
    )


def about_the_press(result: "Measurement") -> str:
    """A sentence on the visitors whose prefetches all began at the press; empty if they are not known."""
    if result.press_only is None:
        return ""
    who = "who used a prefetch" if result.uses_from == "timing" else "with any prefetch"
    return (
        f"Of the visitors {who}, {percent(result.press_only)} got only the press: a fetch that begins as "
        "the link is pressed, and saves little."
    )


def tier_rows(tiers: "pl.DataFrame") -> list[list[str]]:
    """The cells under `TIER_HEADINGS`, after the route or group if the table has one."""
    return [
        [
            *names,
            "-" if fetched is None else count(fetched),
            count(used),
            percent(used / fetched) if fetched else "-",
            *("-" if time is None else milliseconds(time) for time in (wait, saved)),
        ]
        for *names, fetched, used, wait, saved in tiers.rows()
    ]


def metric_headings(result: "Measurement") -> list[str]:
    control = "plain hover rule" if result.against == "plain" else "without rules"
    return ["time to", "", control, "with rules", "difference", "95% interval"]


def metric_rows(result: "Measurement") -> list[list[str]]:
    return [
        [
            _METRICS[name],
            _STATISTICS[statistic],
            f"{control:,.0f} ms",
            f"{rules:,.0f} ms",
            *_difference(*rest),
        ]
        for name, statistic, control, rules, *rest in result.metrics.rows()
    ]


def route_rows(result: "Measurement") -> list[list[str]]:
    """For each route and metric, the differences that the rules make."""
    rows = []
    groups = result.routes.group_by("route", "name", "views", maintain_order=True)
    for (route, name, views), figures in groups:
        mean, median, high = (_difference(*row) for row in figures.select("difference", "low", "high").rows())
        rows.append([route, _METRICS[name], f"{views:,}", *mean, median[0], high[0]])
    return rows


def _difference(difference: float, low: float, high: float) -> tuple[str, str]:
    return f"{difference:+,.0f} ms", f"{low:+,.0f} to {high:+,.0f}"
