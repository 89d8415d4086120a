"""The findings in plain words: whether prefetching pays, what to run next, and what else to know."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from forefetch.browser.rules.hovering import HOVER_SECONDS, UNLOGGED_PAGE_SECONDS
from forefetch.report.commands import Commands
from forefetch.report.figures import (
    POLICY_NAMES,
    change,
    count,
    counted,
    duration,
    further_gains,
    lifetime,
    milliseconds,
    on_naming,
    percent,
    saved_interval,
    size,
)
from forefetch.report.findings import Findings
from forefetch.report.steps import Advice, Step, advice_for
from forefetch.report.trials import NOTABLE_GAIN

Verdict = Literal[
    "pays",
    "may-pay",
    "pays-little",
    "does-not-pay",
    "too-little-traffic",
    "client-routed",
    "several-sites",
    "no-times",
    "cache-pays",
    "cache-pays-little",
    "cache-not-tried",
]

_NOTICEABLE_MS = 100  # saved per click
_AHEAD = 1.02  # of the plain rule, by what each saves
_TOO_SMALL = "Prefetching on hover may pay; the log is too small to say how well."
_MEASURED: dict[str, tuple[Verdict, str]] = {
    "faster": ("pays", "Prefetching pays on this site, as measured."),
    "no-difference": ("pays-little", "Prefetching makes no difference on this site, as measured."),
    "slower": ("does-not-pay", "Prefetching makes this site slower, as measured."),
}
_AGAINST_PLAIN = {
    "faster": "These rules beat the plain hover rule on this site, as measured.",
    "no-difference": "These rules add nothing to the plain hover rule on this site, as measured.",
    "slower": "These rules are slower than the plain hover rule on this site, as measured.",
}
_NO_GAIN = ("no-difference", "slower")
_SLOW_PAGE_SECONDS = 0.5
PROGRAMS = "players, apps and package managers"


class Figure(NamedTuple):
    value: str
    meaning: str
    detail: str


@dataclass(frozen=True)
class Answer:
    """The verdict is about browser rules, unless its name says cache. The `plan` has the steps for both."""

    verdict: Verdict
    headline: str
    explanation: str
    advice: str
    """What the command is for."""
    command: str
    figures: tuple[Figure, ...] = ()
    plan: Advice = field(default_factory=Advice)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.plan.steps


def answer_to(findings: Findings, commands: Commands) -> Answer:
    plan = advice_for(findings, commands)
    if not findings.log.lines:
        return _without_a_log(findings, commands, plan)
    if findings.log.period is None:
        return _no_times(findings, commands)
    if findings.cache_leads:
        return replace(_about_a_cache(findings, commands, plan), plan=_as_measured(findings, plan))
    if findings.plan.mixed_sites:
        return _several_sites(findings, commands)
    if findings.plan.client_routed:
        answer = _client_routed(findings, commands, plan)
    elif (rules := plan.step("browser-rules")) is None:
        answer = _no_safe_route(findings, commands)
    else:
        answer = _estimated(findings, rules) if findings.estimated else _not_estimated(findings, rules)
    measured, remedy = findings.measured, "take the rules out, or export them"
    verdict, headline = _MEASURED.get(measured.verdict, (answer.verdict, answer.headline))
    if measured.against == "plain":
        headline = _AGAINST_PLAIN.get(measured.verdict, headline)
        # Both groups prefetched, so the lack of a gain does not say whether prefetching pays.
        verdict = answer.verdict if measured.verdict in _NO_GAIN else verdict
        remedy = "export the rules"
    if measured.verdict in _NO_GAIN:
        advice = f"See the result by route, and then {remedy} with a lower --budget."
        answer = replace(answer, advice=advice, command=commands.write("measure", *commands.logs))
    return replace(answer, verdict=verdict, headline=headline, plan=_as_measured(findings, plan))


def _as_measured(findings: Findings, plan: Advice) -> Advice:
    if findings.measured.verdict not in _NO_GAIN or findings.measured.against == "plain":
        return plan
    return replace(plan, steps=tuple(step for step in plan.steps if step.name != "browser-rules"))


def _about_a_cache(findings: Findings, commands: Commands, plan: Advice) -> Answer:
    trials, forward = findings.trials, findings.forward_proxy
    why = "A forward proxy serves many sites, so browser rules do not apply."
    why = why if forward else f"{_share_of_programs(findings)} Browser rules do nothing for those."
    if trials.expiry is None:
        command = commands.write("cases", *commands.logs, objects="all")
        headline, advice = "No cache could be tried on this log.", "List all its cases."
        return Answer("cache-not-tried", headline, f"{why} {trials.no_simulation}", advice, command)
    policy = "warmer" if forward else "forefetch"
    plain, ours = trials.expiry_run("gdsf"), trials.expiry_run(policy)
    before, after = (
        percent(run["page_hit_rate"] * (1 - findings.awaited.signed_in)) for run in (plain, ours)
    )
    cache = (
        f"A plain cache that keeps copies for {lifetime(kept)}"
        if (kept := plain["lifetime"])
        else "Your cache"
    )
    explanation = (
        f"{why} {cache} answers {before} of the {findings.unit}s, and {POLICY_NAMES[policy]} {after}, with "
        f"{change(ours['origin_requests'] / max(plain['origin_requests'], 1) - 1)} origin requests. "
        f"That is replayed on the latest {counted(plain['requests'], 'request')}."
    )
    if step := plan.step("proxy") or plan.step("warmer"):
        return Answer(
            "cache-pays", "Prefetching into a cache pays here.", explanation, step.how, step.command
        )
    step = next((step for step in plan.steps if step.name != "browser-rules"), None)
    return Answer(
        "cache-pays-little",
        "Caching pays here, but prefetching adds little."
        if step
        else "Prefetching into a cache gains little here.",
        explanation,
        step.how if step else "Try other lifetimes and budgets.",
        step.command if step else commands.write("simulate", *commands.logs, cache_size="1000GB"),
    )


def _share_of_programs(findings: Findings) -> str:
    share = findings.programs.share if findings.programs else 0
    part = "all" if share == 1 else f"{percent(share)} of"
    return f"{PROGRAMS.capitalize()} make {part} the requests that someone waits for."


def _estimated(findings: Findings, rules: Step) -> Answer:
    plan = findings.plan
    nothing, plain, ours, _ = plan.estimate.choices
    saved, requests = milliseconds(ours.saved_ms), percent(ours.extra_requests)
    routes = counted(len(plan.routes), "route")
    rival = f"would save {milliseconds(plain.saved_ms)} for {percent(plain.extra_requests)} more"
    rival = "would do as well" if ours.saved_ms < _AHEAD * plain.saved_ms else rival
    unlogged = f" and, as the log has no page times, {duration(UNLOGGED_PAGE_SECONDS)} for a page"
    basis = f"assuming a hover of {duration(HOVER_SECONDS)}{unlogged * (findings.page_seconds is None)}"
    if any(one.saving == "measured" and one.tier in ("eager", "moderate") for one in plan.estimate.basis):
        basis = "with what the log's own prefetches have saved and cost"
    return Answer(
        *_how_well(findings),
        f"Browser rules would save about {saved} of the {milliseconds(nothing.wait_ms)} that a click waits, "
        f"for {requests} more page requests. A plain hover rule with the same exclusions {rival}. "
        + "".join(f"{sentence} " for sentence in further_gains(plan))
        + f"That is estimated on the latest {counted(plan.estimate.clicks, 'click')}, {basis}.",
        rules.how,
        rules.command,
        (
            Figure(saved, "less waiting per click", f"likely {saved_interval(ours)}"),
            Figure(percent(ours.covered), "of clicks are covered", f"by {routes}"),
            Figure(requests, "more page requests", f"{percent(plain.extra_requests)} with the plain rule"),
        ),
    )


def _how_well(findings: Findings) -> tuple[Verdict, str]:
    ours, if_told = findings.plan.estimate.choice("forefetch"), findings.plan.estimate.if_told
    if not findings.plan.enough_evidence:
        return "may-pay", _TOO_SMALL
    if if_told and if_told.saved_ms >= _NOTICEABLE_MS:
        return "may-pay", "Prefetching may pay on this site, once the rules can tell who is signed in."
    if ours.saved_ms < _NOTICEABLE_MS:
        return "pays-little", "Prefetching helps this site only a little."
    if ours.saved_interval[0] < _NOTICEABLE_MS:
        return "may-pay", "Prefetching may pay on this site, but the log leaves doubt."
    if findings.page_seconds is None:
        return "pays", "Prefetching pays on this site, unless its pages are fast already."
    return "pays", "Prefetching pays on this site."


def _not_estimated(findings: Findings, rules: Step) -> Answer:
    log = findings.log
    return Answer(
        "may-pay",
        _TOO_SMALL,
        f"Links of {counted(len(findings.plan.routes), 'route')} are safe to fetch when they are hovered. "
        f"In {counted(log.lines, 'line')}, the log has {counted(log.clicks, 'click')}{log.who} from one page "
        f"to another, which leaves none to test the rules on. {on_naming(findings.plan)}".strip(),
        rules.how,
        rules.command,
        _line_figures(findings),
    )


def _without_a_log(findings: Findings, commands: Commands, plan: Advice) -> Answer:
    if (rules := plan.step("browser-rules")) is None:
        return Answer(
            "does-not-pay",
            "The site shows a stranger no link that is safe to fetch ahead.",
            "Links that a script writes cannot be seen, but a sitemap or a log would show their pages.",
            "See the verdict on each route; --allow lifts a wrong one.",
            commands.write("routes", commands.model),
            plan=plan,
        )
    routes = counted(len(findings.plan.routes), "route")
    sentences = [
        f"Links of {routes} are safe to fetch when they are hovered.",
        *further_gains(findings.plan),
        "A log would add an estimate of the gain, and rules for the likeliest next pages.",
    ]
    headline = "Prefetching on hover may pay; it takes a log to say how well."
    return Answer("may-pay", headline, " ".join(sentences), rules.how, rules.command, plan=plan)


def _no_safe_route(findings: Findings, commands: Commands) -> Answer:
    log, least = findings.log, findings.safety.min_addresses
    views = f"{counted(log.page_views, 'page view')}{log.who}"
    answer = Answer(
        "does-not-pay",
        "The log shows no page that is safe to fetch ahead.",
        f"Of its {views}, none is of a route that strangers may fetch early."
        if log.page_views
        else f"It holds no page view{log.who}, only requests for images, scripts and other files.",
        "See the verdict on each route; --allow lifts a wrong one.",
        commands.write("routes", commands.model),
        _line_figures(findings),
    )
    if findings.plan.unproven:
        return replace(
            answer,
            verdict="may-pay",
            headline="Nothing shows which of this site's pages are public.",
            explanation=" ".join(further_gains(findings.plan)),
            advice="See the site's routes." if findings.live else "Run again with --site, or see the routes.",
        )
    if not findings.listings.lacks_visitors:
        return answer
    return replace(
        answer,
        verdict="too-little-traffic",
        headline="The log has too few visitors to show that any page is public.",
        explanation=f"A route is named to browsers once {counted(least, 'address', 'addresses')} have been "
        f"served by it, and in these {views} none has. Run again on a longer log.",
    )


def _client_routed(findings: Findings, commands: Commands, plan: Advice) -> Answer:
    clicks, first = findings.model.clicks, next(iter(plan.steps), None)
    return Answer(
        "client-routed",
        "This site's clicks fetch data and not pages, so browser rules would not help.",
        "A router in the page, as in Next.js, SvelteKit or Nuxt, handles "
        f"{percent(clicks.routed / (clicks.routed + clicks.total()))} of the clicks, and Speculation Rules "
        "serve only clicks that load a page. What helps instead is the framework's own link prefetch, on "
        "hover or in view, and a cache in front of the pages and their data.",
        first.how if first else "See the site's routes.",
        first.command if first else commands.write("routes", commands.model),
        _line_figures(findings),
    )


def _line_figures(findings: Findings) -> tuple[Figure, ...]:
    log = findings.log
    counts = {
        "clicks that load a page": log.clicks,
        f"page views{log.who}": log.page_views,
        f"requests{log.who}": log.requests,
    }
    return tuple(
        Figure(count(number), meaning, f"{percent(number / log.lines)} of the lines")
        for meaning, number in counts.items()
    )


def _several_sites(findings: Findings, commands: Commands) -> Answer:
    # A site that is known by its address alone is not named in the report.
    host = next(iter(findings.model.history.profile.sites), findings.plan.mixed_sites[0])
    hidden = commands.folder is None and host not in findings.log.sites
    return Answer(
        "several-sites",
        "This log mixes several sites; choose one.",
        "Browser rules belong to one site, so none are made from this log as it is.",
        "Run again on the busiest site, or on another.",
        "" if hidden else commands.write("analyze", *commands.logs, host=host, out=commands.folder),
    )


def _no_times(findings: Findings, commands: Commands) -> Answer:
    evaluation, accuracy = findings.trials.evaluation, ""
    figures: tuple[Figure, ...] = ()
    if evaluation is not None:
        best = evaluation.predictors.sort("top1").row(-1, named=True)
        first, three = percent(best["top1"]), percent(best["top3"])
        accuracy = (
            f" The next page is the first guess {first} of the time, and among the first three {three}."
        )
        by = f"by {'the best predictor, ' * findings.trials.full}{best['name']}"
        figures = (
            Figure(first, "of next pages are the first guess", by),
            Figure(three, "are among the first three", f"of {count(evaluation.scored)} held-out requests"),
        )
    return Answer(
        "no-times",
        "A clickstream cannot show whether prefetching pays.",
        f"It has no times or sizes, so it shows only how well visits can be predicted.{accuracy}",
        "Score every predictor on the whole of it.",
        commands.write("evaluate", *commands.logs),
        figures,
    )


class Remark(NamedTuple):
    claim: str
    """A sentence that stands alone, as it does in the terminal."""
    detail: str


def remarks_on(findings: Findings) -> list[Remark]:
    return [remark for make in (_beside_programs, _deployed, _slow_server) if (remark := make(findings))]


def beside_the_estimate(findings: Findings) -> str:
    """An experiment's saving and the estimate in the same unit, as a sentence; empty without both."""
    means = findings.measured.metrics.filter(name="ttfb", statistic="mean")
    if means.is_empty() or not (findings.estimated and findings.plan.estimate.followers):
        return ""
    estimate, saved = findings.plan.estimate, -means["difference"][0]
    # Only browsers that follow the rules take part in an experiment.
    control = estimate.choice("hover" if findings.measured.against == "plain" else "nothing")
    gain = estimate.choice("forefetch").saved_ms - control.saved_ms
    expected = gain / estimate.followers * findings.clicks_per_view
    return (
        f"The first byte came {_sooner(saved)} per page view, in browsers that follow the rules; "
        f"the estimate for those is {_sooner(expected)}."
    )


def _sooner(saved: float) -> str:
    return f"{milliseconds(abs(saved))} {'sooner' if saved >= 0 else 'later'}"


def _beside_programs(findings: Findings) -> Remark | None:
    if not findings.programs or findings.cache_leads:
        return None
    return Remark(_share_of_programs(findings), "The steps for a cache count those together with page views.")


def _deployed(findings: Findings) -> Remark | None:
    use = findings.log.prefetches
    if not use.marked:
        return None
    at_least, at_most = ("", "") if use.used_by_beacon else ("at least ", "at most ")
    rate = f"{use.wasted / use.used:.1f} wasted fetches per instant click, and " if use.used else ""
    without_beacon = "Without the beacon, a use shows only in the referrer of a later request."
    source = "The beacon reported the use." if use.used_by_beacon else without_beacon
    return Remark(
        f"Of {count(use.fetched)} prefetches in this log, {at_least}{count(use.used)} were used "
        f"and {at_most}{count(use.wasted)} wasted.",
        f"That is {rate}{size(use.wasted_bytes)} of waste. {source}",
    )


def _slow_server(findings: Findings) -> Remark | None:
    seconds = findings.page_seconds
    if seconds is None or seconds < _SLOW_PAGE_SECONDS:
        return None
    estimate = findings.plan.estimate
    reach = "Prefetching cannot hide that from a visit's first page"
    if findings.estimated:
        nothing, _, ours, _ = estimate.choices
        hidden = ours.saved_ms / nothing.wait_ms * findings.clicks_per_view
        reach = f"Prefetching hides about {percent(hidden)} of that over all page views"
    return Remark(
        f"A slow server matters more than prediction: the median page takes {duration(seconds)}.",
        f"{reach}, and adds to the load. Faster or cached pages help every view.",
    )


def on_a_small_cache(findings: Findings) -> Remark | None:
    trials = findings.trials
    if trials.simulation is None:
        return None
    plain, ours = trials.best_plain_run(), trials.run("forefetch")
    if not (plain["hit_rate"] or ours["hit_rate"]):
        return None  # on a tiny site, a cache of this size holds no object at all
    cache = f"a cache that is short of room ({size(ours['cache_bytes'])})"
    before, after = percent(plain["hit_rate"]), percent(ours["hit_rate"])
    requests, sent = (
        change(ours[name] / max(plain[name], 1) - 1) for name in ("origin_requests", "origin_bytes")
    )
    claim = f"In {cache}, the proxy lifts hits from {before} to {after}, with {requests} origin requests."
    if ours["hit_rate"] - plain["hit_rate"] < NOTABLE_GAIN:
        claim = f"Even in {cache}, prediction does not help: {after} hits, against {before} without."
    detail = f"The origin sends {sent} bytes than under {plain['policy']}, a plain policy."
    upper = trials.optimistic_hit_rate
    if upper is not None and upper > ours["hit_rate"] and percent(upper) != after:
        detail += f" If prefetches can arrive within the same logged second, hits reach {percent(upper)}."
    if findings.plan.mixed_sites and not (ours["prefetches_used"] or findings.safety.hosts):
        detail += " In a log of several hosts, only those named with --allow-host are prefetched."
    return Remark(claim, detail)
