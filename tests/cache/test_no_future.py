"""Changing the future of a log changes no earlier prediction and no earlier decision."""

import numpy as np
import pytest

from forefetch.cache.core.state import PREFETCHED, REFRESHED
from forefetch.cache.policies.registry import POLICIES, SIMULATED
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split
from tests.cache.traces import log_of, tours

TRAIN, CUT_SECOND, CAPACITY = 4000, 14_000, 60_000
PAST = [request for request in tours(700) if request[0] < CUT_SECOND]


def other_future():
    """Other paths, slow answers, new URLs, and known URLs that fail; the known sizes stay the same."""
    for second, client, url, size in tours(300, seed=9, first=700, pages=70):
        yield second, client, url, size, {"duration": 9.0, "status": 404 if "1" in url else 200}


@pytest.fixture(scope="module")
def experiments():
    def experiment(future):
        parts = split(prepare(log_of([*PAST, *future]), keep_bots=True), TRAIN)
        return Sweep(parts, TrainingPart(parts.train), PolicySettings(optimize="latency"), Origin(), None)

    return [experiment(tours(300, seed=1, first=700)), experiment(other_future()), experiment([])]


class Nearly:
    def __init__(self, values):
        self.values = values

    def __eq__(self, other):
        return np.allclose(self.values, other.values, rtol=0, atol=1e-6)


def history(experiment, policy, lifetime):
    """Everything up to the cut, from a run that is given the whole test part in one batch."""
    (spec,) = specs_of(policy, None)
    rows, logged = slice(TRAIN, len(experiment.trace.entry)), experiment.parts.test.objects["url"]
    feed = experiment.feed(spec) if spec.predictor else None
    predictions = feed and feed.predictions(rows, *feed.forecast(rows))
    urls = np.array([*logged, *(feed.urls_from(len(logged)) if feed else ()), ""])
    replay = experiment.warmed(Run(spec, CAPACITY, origin=Origin(lifetime=lifetime)))
    runner = replay._runner
    runner.make_room(0, decisions=100_000)
    served, past = replay.test(rows, predictions), len(PAST) - TRAIN
    journal = runner.cache.journal[: runner.cache.totals["decisions"]]
    decisions = list(zip(urls[journal["entry"]], journal["kind"].tolist(), strict=True))
    seen = [served.outcome[:past].tolist(), served.wait[:past].tolist()]
    if predictions is not None:
        guesses = predictions.guesses[:past]
        # Matrix products round in the last place according to how many rows they have.
        chances = np.stack([guesses[name] for name in ("next", "soon", "ahead")])
        seen += [urls[guesses["entry"]].tolist(), guesses["safe"].tolist(), Nearly(chances)]
    return seen, decisions


EXPIRING = [(policy, "20s") for policy in ["forefetch", *sorted(SIMULATED.keys() - POLICIES.keys())]]


@pytest.mark.parametrize(("policy", "lifetime"), [(policy, None) for policy in POLICIES] + EXPIRING)
def test_the_past_does_not_depend_on_the_future(experiments, policy, lifetime):
    (one, ones), (other, others), (cut_short, until_the_cut) = (
        history(experiment, policy, lifetime) for experiment in experiments
    )
    assert one == other == cut_short
    assert ones[: len(until_the_cut)] == others[: len(until_the_cut)] == until_the_cut
    if policy != "unlimited":
        assert len(until_the_cut) > 50
        assert ones != others
    if policy.endswith("fetch"):
        assert any(kind == PREFETCHED for _, kind in until_the_cut)
    if lifetime and policy != "stale-while-revalidate":
        assert any(kind == REFRESHED for _, kind in until_the_cut)
