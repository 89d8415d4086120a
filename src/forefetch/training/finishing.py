"""The last steps of training: judge the site part, and fit the network of the predictor part."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from forefetch.mining.stream import traits_of, without_crawlers
from forefetch.mining.trends import Trends
from forefetch.predict.blend.fitting import SAMPLE_REQUESTS, adapted
from forefetch.predict.model import Model
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.training.settings import return_freed_memory


def finished(model: Model, sample: Traffic | None) -> Model:
    """The model judged, and fitted to a `sample` of the traffic that it has counted, if there is one."""
    if sample is None:
        return judged(model)
    with ThreadPoolExecutor(1) as beside:
        judging, weights = beside.submit(judged, model), fitted_weights(model, sample)
    return replace(judging.result(), object_weights=weights, page_weights=())


def judged(model: Model, safety: SafetyRules | None = None) -> Model:
    """The model without its secrets, and with the verdicts on what is left.

    So the verdicts are those that any later reader of the file would reach.
    """
    model = model.without_secrets()
    return_freed_memory()
    return replace(model, judgement=model.judged(safety).judgement)


def fitted_weights(model: Model, traffic: Traffic) -> tuple[float, ...]:
    """The model's network, improved on traffic that it has counted, or on some of that traffic's visitors."""
    rest = model.facts.frame.join(traffic.items, on="key", how="anti", maintain_order="left")
    traits = traits_of(pl.concat([part.select("url", "key", "is_page") for part in (traffic.items, rest)]))
    requests = without_crawlers(traffic.requests, traffic.keep_bots)
    # A small update must not pull well-fitted weights towards its few visitors.
    rate = min(requests.height / SAMPLE_REQUESTS, 1.0) if model.object_weights else 1.0
    trends = Trends(len(traits))
    if traffic.timed:  # or the URLs of earlier logs would all seem new
        trends.urls["first_seen"] = model.trends.trends("all", traits).urls["first_seen"]
    return adapted(
        model.weights("all"), model.sequences.ngrams("all", traits), requests, trends, rate
    ).stored()
