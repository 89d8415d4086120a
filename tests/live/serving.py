"""The proxy's learner with no sockets, fed with the lines of a log."""

from dataclasses import replace

import polars as pl

import forefetch
from forefetch.live.batch import RequestBatch
from forefetch.mining.sequences import SequenceCounts, frame_of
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
    batch = batch._replace(time=[time + seconds for time in batch.time])
    batch = batch._replace(client=[client] * len(batch.time)) if client else batch
    *columns, _ = batch  # the proxy knows no user names
    learner.observe([(*row, seconds) for row in zip(*columns, strict=True)], [])


def save(learner):
    """As the proxy's loop does it."""
    is_saved = learner.save()
    learner.adopt_replacement()
    return is_saved


def learned(pipeline):
    """What a pipeline holds in memory, as a model, to compare with a trained one."""
    pipeline._ingest.flush()
    urls, predictor = pipeline.urls, pipeline._predictor
    traits = urls.traits[urls.pool.in_use()]
    facts, pages = urls.judge.facts(), pl.Series(traits["key"][traits["is_page"]]).implode()
    counts = predictor.learner.stored.counts
    return forefetch.Model(
        facts=replace(facts, frame=facts.frame.with_columns(is_page=pl.col("key").is_in(pages))),
        sequences=SequenceCounts(objects=frame_of(counts.table, counts.traits)),
        variables=predictor._variables._counts().pruned(10**9),
    )
