"""What this site should do, the largest gain first: browser rules, a cache, the warmer and the proxy.

All gains are in one unit, the wait for a page's first byte that is saved on the average page view.
"""

from dataclasses import dataclass
from typing import Any, Literal

from forefetch.browser.rules.hovering import UNLOGGED_PAGE_SECONDS
from forefetch.logs.io.sources import STANDARD_INPUT
from forefetch.report.commands import Commands
from forefetch.report.figures import change, counted, duration, lifetime, milliseconds, percent
from forefetch.report.findings import Findings
from forefetch.report.trials import HEADLINE_LIFETIME

_LEAST_MS, _LEAST_PAGE_VIEWS = 5, 0.02  # a step for a cache must save this much, on this share of them
_FEWEST_MISSES = 0.02
_EXAMPLE_CACHE, _EXAMPLE_ORIGIN = "http://127.0.0.1", "http://127.0.0.1:3000"
# The warmer reads new lines only, and refuses options that would seem to say what it fetches.
_NOT_FOR_THE_WARMER = ("since", "until", "include", "exclude", "allow_host")
_OVERLAP = "Browser rules and a cache shorten the same wait, so their gains do not add up."

StepName = Literal["browser-rules", "plain-cache", "longer-lifetime", "warmer", "proxy"]


@dataclass(frozen=True)
class Step:
    name: StepName
    title: str
    saved_ms: float | None
    """Per page view; None if the log is too small to say."""
    extra_requests: float | None
    """The change in requests at the origin, as a share; below 0 if they become fewer."""
    gain: str
    cost: str
    how: str
    """What to do with the command."""
    command: str
    adds_to: StepName | None = None
    """The step that it builds on, and whose gain its own is added to."""


@dataclass(frozen=True)
class Advice:
    steps: tuple[Step, ...] = ()
    passed_over: tuple[str, ...] = ()
    """Sentences on the steps that would gain too little."""
    assumptions: tuple[str, ...] = ()
    ranked: bool = False
    """Whether the log has page times, by which the steps are in the order of their gains."""

    def step(self, name: StepName) -> Step | None:
        return next((step for step in self.steps if step.name == name), None)


def advice_for(findings: Findings, commands: Commands) -> Advice:
    plan = findings.plan
    if findings.log.period is None or plan.mixed_sites:
        return Advice()
    steps = [_browser_rules(findings, commands)] if plan.routes and not plan.client_routed else []
    if findings.trials.expiry is None or not findings.log.page_views:
        why = findings.trials.no_simulation
        return Advice(tuple(steps), (f"Caching was not tried. {why}",) if why else ())
    caching = _Caching(findings, commands)
    tried = caching.steps()
    worth = [step for step in tried if caching.is_worth(step)]
    steps += [step for step in tried if step in worth or step.name in {each.adds_to for each in worth}]
    if ranked := findings.visits.page_seconds is not None:
        gains = {step.name: step.saved_ms or 0 for step in steps}
        steps.sort(key=lambda step: -min(gains[step.name], gains[step.adds_to or step.name]))
    rest = [step.name.replace("-", " ") for step in tried if step not in steps]
    overlap = (_OVERLAP,) if len(steps) > len(tried) - len(rest) > 0 else ()
    return Advice(tuple(steps), _too_little(rest), caching.assumptions() + overlap, ranked)


def _too_little(names: list[str]) -> tuple[str, ...]:
    if not names:
        return ()
    *others, last = (f"{'a' if ' ' in name else 'the'} {name}" for name in names)
    return (f"Not worth it for pages here: {', '.join(others)}{' and ' * bool(others)}{last}.",)


def _browser_rules(findings: Findings, commands: Commands) -> Step:
    plan, estimate = findings.plan, findings.plan.estimate
    target = "caddy" if findings.log.format == "caddy" else "nginx"
    routes = counted(len(plan.routes), "safe route")
    saved = extra = None
    gain = f"Links of {routes} are fetched as they are hovered; the log is too small to say what that saves."
    cost = "A page request for each link that is hovered and not clicked."
    if findings.estimated:
        nothing, _, ours = estimate.choices
        clicks = findings.clicks_per_view
        earlier = bool(plan.rules.height or plan.eager)
        saved, extra = ours.saved_ms * clicks, ours.extra_requests
        gain = (
            f"Rules for {routes} save {milliseconds(ours.saved_ms)} of the {milliseconds(nothing.wait_ms)} "
            f"that a click waits, and {percent(clicks)} of page views are clicks."
        )
        cost = f"{percent(extra)} more page requests{'; --budget lowers that' * earlier}."
    return Step(
        "browser-rules",
        "Let browsers fetch links before the click",
        saved,
        extra,
        gain,
        cost,
        f"Export the rules, here for {target}; --to names other servers and hosts. "
        "Add --control 10% to measure the real gain.",
        commands.write("export", commands.model, to=target, out="forefetch-out"),
    )


class _Caching:
    """The steps for a cache with room for everything, from the share of pages that each would answer."""

    def __init__(self, findings: Findings, commands: Commands) -> None:
        self._findings, self._commands, self._trials = findings, commands, findings.trials
        self._plain = findings.trials.expiry_run("gdsf")
        self._has_cache = self._plain["lifetime"] is None
        # Where a cache is at work already, its misses make up nearly all of the logged time.
        misses = max(1 - self._plain["page_hit_rate"], _FEWEST_MISSES) if self._has_cache else 1
        logged = findings.visits.mean_page_seconds
        self._miss_seconds = UNLOGGED_PAGE_SECONDS if logged is None else logged / misses
        self._strangers = 1 - findings.visits.signed_in

    def steps(self) -> list[Step]:
        first = self._longer_lifetime() if self._has_cache else self._plain_cache()
        return [*([first] if first else []), self._warmer(), self._proxy()]

    def is_worth(self, step: Step) -> bool:
        return (step.saved_ms or 0) >= max(_LEAST_MS, _LEAST_PAGE_VIEWS * 1000 * self._miss_seconds)

    def assumptions(self) -> tuple[str, ...]:
        findings, miss = self._findings, duration(self._miss_seconds)
        pages = (
            f"The log has no page times, so a page that is not cached is taken to need {miss}."
            if findings.visits.page_seconds is None
            else f"A page that is not cached takes {miss}, by the log's mean, and a cached one no time."
        )
        cache = (
            "Lifetimes are learned from the log's cache statuses."
            if self._has_cache
            else "The log shows no cache; if you have one, log its status."
        )
        shared = "The cache is taken to hold everything, and to give all strangers the same page"
        if findings.visits.signed_in >= 0.01:
            shared += f"; {percent(findings.visits.signed_in)} of page views are signed in, and gain nothing"
        return pages, cache, f"{shared}."

    def _plain_cache(self) -> Step:
        run, kept = self._plain, lifetime(HEADLINE_LIFETIME)
        hits = run["page_hit_rate"] * self._strangers
        extra = (run["origin_requests"] / run["requests"] - 1) * self._strangers
        return Step(
            "plain-cache",
            f"Cache pages for {kept}, if you do not yet",
            1000 * self._miss_seconds * hits,
            extra,
            f"A plain cache answers {percent(hits)} of page views, with no prediction.",
            f"An edit takes up to {kept} to show. The origin gets {change(extra)} requests.",
            "Turn on your server's or CDN's cache, for visitors not signed in. This only simulates it.",
            self._simulate(HEADLINE_LIFETIME),
        )

    def _longer_lifetime(self) -> Step | None:
        if (longer := self._trials.longer) is None:
            return None
        kept = lifetime(longer["lifetime"])
        now = f"now {lifetime(longer['before'])}" if longer["before"] else "most are not kept now"
        return self._step(
            "longer-lifetime",
            f"Let your cache keep pages for {kept}",
            longer,
            f" ({now}).",
            f"An edit takes up to {kept} to show, unless you purge the page.",
            "Set s-maxage, or the cache's lifetime, for strangers' pages. This simulates it on all URLs.",
            self._simulate(longer["lifetime"]),
        )

    def _warmer(self) -> Step:
        commands, sites = self._commands, self._findings.log.sites
        # The log's host may be read from referrers, so the command does not send anything there by itself.
        header = f"Host: {sites[0]}" if sites and sites[0].isascii() else None
        own = {"site": _EXAMPLE_CACHE, "header": header, "follow": commands.live_log}
        piped = " Pipe the live log into it." * (commands.live_log == STANDARD_INPUT)
        return self._step(
            "warmer",
            "Keep the cache warm",
            self._trials.expiry_run("warmer"),
            ", by fetching pages before they are asked for.",
            "One more process.",
            f"Run it beside the cache, or give the cache's address as --site.{piped}",
            commands.write("warm", commands.model, without=_NOT_FOR_THE_WARMER, **own),
        )

    def _proxy(self) -> Step:
        commands, ttl = self._commands, None if self._has_cache else _typed(HEADLINE_LIFETIME)
        return self._step(
            "proxy",
            "Or run the proxy, as cache and warmer in one",
            self._trials.expiry_run("forefetch"),
            ". This takes the warmer's place, and does not add to it.",
            "Every request passes through it.",
            "Put it in front of your server, whose address is --origin.",
            commands.write("serve", origin=_EXAMPLE_ORIGIN, model=commands.model, default_ttl=ttl),
        )

    def _step(
        self, name: StepName, title: str, run: dict[str, Any], by: str, cost: str, how: str, command: str
    ) -> Step:
        """A step that improves on the plain cache."""
        before, after = (each["page_hit_rate"] * self._strangers for each in (self._plain, run))
        extra = run["origin_requests"] / max(self._plain["origin_requests"], 1) - 1
        base = "now" if self._has_cache else "with a plain cache"
        return Step(
            name,
            title,
            1000 * self._miss_seconds * (after - before),
            extra,
            f"Page views from the cache rise from {percent(before)} to {percent(after)}{by}",
            f"{cost} The origin gets {change(extra)} requests than {base}.",
            how,
            command,
            None if self._has_cache else "plain-cache",
        )

    def _simulate(self, seconds: float) -> str:
        commands = self._commands
        return commands.write(
            "simulate", *commands.logs, lifetime=_typed(seconds), cache_size="1000GB", policy="gdsf"
        )


def _typed(seconds: float) -> str:
    """A lifetime as an option takes it."""
    return f"{seconds / 3600:g}h" if seconds >= 3600 else f"{seconds / 60:g}m"
