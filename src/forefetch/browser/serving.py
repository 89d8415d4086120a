"""The rules of a model, for a proxy to serve."""

import logging

from forefetch.browser.published import PublishedRules
from forefetch.browser.rules.documents import publish
from forefetch.browser.rules.options import RuleOptions, control_share
from forefetch.browser.rules.plan import plan_rules
from forefetch.predict.model import Model
from forefetch.traffic.safety.settings import SafetyRules


def rules_to_serve(model: Model, control: str | float, safety: SafetyRules) -> PublishedRules:
    """What `export` would write with its default budget."""
    options = RuleOptions(control=control_share(control))
    plan = plan_rules(model.clicks, model.judged(safety), options)
    if plan.refusal:
        logging.getLogger("forefetch").warning("No immediate browser rules. %s", plan.refusal)
    return publish(plan)
