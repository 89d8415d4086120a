"""The proxy's learner with no sockets, fed with the lines of a log."""

from dataclasses import replace

import polars as pl

import forefetch
from forefetch.live.batch import RequestBatch
from forefetch.live.learner import LiveLearner
from forefetch.live.pipeline import LivePipeline, LiveSettings
from forefetch.mining.sequences import SequenceCounts, frame_of
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.proxy.learning.learner import ProxyLearner
from forefetch.proxy.settings import ProxySettings
from tests.training.models import saved

AGENT = ' "-" "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"'


def started(model, **settings):
    learner = ProxyLearner(ProxySettings(origin="http://127.0.0.1:1", model=model, **settings))
    learner.open()
    learner.begin()
    return learner


def serve(learner, lines, folder, client=None, seconds=0.2):
    """The requests begin at the lines' times. `client` is a front end that hides the visitors."""
    batch = RequestBatch.of_table(forefetch.read(saved(folder / ".served", lines)))
    count = len(batch.time)
    batch = batch._replace(time=[time + seconds for time in batch.time], duration=[seconds] * count)
    learner.observe(batch._replace(client=[client] * count) if client else batch)


def pipeline_of(model=None, **settings):
    return LivePipeline(model or forefetch.Model(), LiveSettings(**settings))


def in_memory(model=None, **settings):
    """A learner with no file, as in a warmer."""
    learner = LiveLearner(model or forefetch.Model(), LiveSettings(**settings), None, saves=False)
    learner.begin()
    return learner


def learned(pipeline):
    """What a pipeline holds in memory, as a model, to compare with a trained one."""
    pipeline._ingest.flush()
    urls, counts = pipeline.urls, pipeline._counts
    traits = urls.traits[: len(urls)]
    facts, pages = urls.judge.facts(), pl.Series(traits["key"][traits["is_page"]]).implode()
    cases = getattr(pipeline._predictor, "_learner", None)
    return forefetch.Model(
        facts=replace(facts, frame=facts.frame.with_columns(is_page=pl.col("key").is_in(pages))),
        sequences=SequenceCounts(objects=frame_of(counts.table, counts.traits)),
        variables=cases.counts(traits["is_page"]).pruned(10**9) if cases else VariableCounts(),
    )
