"""Everything that is measured on a log, before it is put into words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from forefetch.browser.rules.options import RuleOptions
from forefetch.browser.rules.plan import RulePlan, plan_rules
from forefetch.errors import ForefetchError
from forefetch.experiment.result import NO_EXPERIMENT, Measurement
from forefetch.predict.model import Model
from forefetch.report.figures import counted
from forefetch.report.listings import Listings, listings_of
from forefetch.report.overview import Overview, Visits, overview_of, visits_of
from forefetch.report.trials import Trials, run_trials
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.funnel import REQUESTS
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.training.finishing import judged
from forefetch.training.learning import TrainingRun
from forefetch.training.memory import return_freed_memory

_LEAST_REQUESTS = 50


@dataclass(frozen=True)
class Findings:
    log: Overview
    model: Model
    plan: RulePlan
    """The browser rules that `export` would write, with their estimate."""
    budget: float
    safety: SafetyRules
    visits: Visits
    trials: Trials
    listings: Listings
    measured: Measurement = NO_EXPERIMENT
    """The result of an experiment, if the log holds its beacons."""
    options: dict[str, object] = field(default_factory=dict)
    """The user's options besides `budget` and `safety`, by the names of their parameters."""
    generated: bool = False
    """The log is the demo's, and no real site's."""

    @property
    def sampled(self) -> bool:
        """Whether trials, paths, habits and trends saw only the latest part of the log."""
        return self.trials.requests < self.log.requests

    @property
    def estimated(self) -> bool:
        """Whether there are browser rules, and held-out clicks that they apply to."""
        plan, choices = self.plan, self.plan.estimate.choices
        return bool(plan.routes and not plan.client_routed and choices and choices[-1].covered)

    @property
    def clicks_per_view(self) -> float:
        """The share of held-out page views that a click led to; only those can gain from browser rules."""
        return min(self.plan.estimate.clicks / max(self.plan.estimate.views, 1), 1)


def examine(
    run: TrainingRun,
    latest: Traffic,
    rules: RuleOptions,
    safety: SafetyRules,
    full: bool = False,
    at_once: bool = True,
) -> Findings:
    """Judge and plan from a whole log's counts, and try predictors and caches on its `latest` requests.

    Doing both `at_once` takes less time and more memory.
    """
    if run.funnel[REQUESTS] < _LEAST_REQUESTS:
        raise ForefetchError(
            f"The log is too short: it holds {counted(run.funnel[REQUESTS], 'request')}, "
            f"and an analysis takes at least {_LEAST_REQUESTS}."
        )

    def site_part() -> tuple[Model, RulePlan, Listings]:
        model = judged(run.model.denying(safety.deny), safety)
        site = model.judged(safety)
        plan = plan_rules(model.clicks, site, rules)
        return model, plan, listings_of(model.clicks, site, plan, latest)

    with ThreadPoolExecutor(1) as beside:
        planning = beside.submit(site_part)
        if not at_once:
            planning.result()
            return_freed_memory()
        trials = run_trials(latest, latest.requests.height < run.requests, safety, full)
    model, plan, listings = planning.result()
    return_freed_memory()
    return Findings(
        log=overview_of(run, latest.keep_bots),
        # The model gets the very network that was tried.
        model=replace(model, object_weights=trials.weights),
        plan=plan,
        budget=rules.budget,
        safety=safety,
        visits=visits_of(latest),
        trials=trials,
        listings=listings,
    )
