"""The last step of training: fitting the reranker to merged counts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from forefetch.mining.counter import without_crawlers
from forefetch.mining.trends import Trends
from forefetch.mining.url_traits import traits_of
from forefetch.predict.blend.fitting import SAMPLE_REQUESTS, examples_of
from forefetch.predict.blend.reranker import Reranker
from forefetch.predict.model import Model
from forefetch.traffic.dataset import Objects, Traffic


def fitted(model: Model, traffic: Traffic) -> Model:
    """The model with its weights improved on traffic that it has counted, or on some of its visitors."""
    if model.facts.frame["is_page"].all() and model.object_weights == model.page_weights:
        weights = fitted_weights(model, traffic, "pages")  # both streams are the same
        return replace(model, object_weights=weights, page_weights=weights)
    with ThreadPoolExecutor(1) as beside:
        pages = beside.submit(fitted_weights, model, traffic, "pages")
        return replace(
            model, object_weights=fitted_weights(model, traffic, "all"), page_weights=pages.result()
        )


def fitted_weights(model: Model, traffic: Traffic, objects: Objects) -> tuple[float, ...]:
    rest = model.facts.frame.join(traffic.items, on="key", how="anti", maintain_order="left")
    traits = traits_of(pl.concat([part.select("url", "key", "is_page") for part in (traffic.items, rest)]))
    requests = without_crawlers(traffic.only(objects).requests, traffic.keep_bots)
    reranker = Reranker(model.weights(objects))
    # A small update must not pull well-fitted weights towards its few visitors.
    rate = min(requests.height / SAMPLE_REQUESTS, 1.0) if model.weights(objects) else 1.0
    trends = Trends(len(traits))
    if traffic.timed:  # or the URLs of earlier logs would all seem new
        trends.urls["first_seen"] = model.trends.trends(objects, traits).urls["first_seen"]
    examples_of(model.sequences.ngrams(objects, traits), requests, trends=trends).fit(reranker, rate)
    return reranker.stored()
