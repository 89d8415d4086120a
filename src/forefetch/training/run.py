"""The `train` call."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from forefetch.calls import checked
from forefetch.errors import ForefetchError, UsageError
from forefetch.files import PathLike
from forefetch.logs.options import ReadKeywords
from forefetch.logs.reading import LogInput, local_inputs
from forefetch.predict import archive
from forefetch.predict.model import Model
from forefetch.predict.model_file import WriteLock, check_replaceable, load
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.training.engine import FITTING, Engine, Progress, no_progress
from forefetch.training.finishing import finished
from forefetch.training.learning import TrainingRun, count_logs
from forefetch.training.local import LocalEngine
from forefetch.training.settings import TrainSettings

_log = logging.getLogger("forefetch")


@checked
def train(
    log: LogInput,
    out: str | os.PathLike[str] | None = None,
    *,
    update: bool | Model = False,
    half_life: str | float = TrainSettings.half_life,
    memory: str | float = TrainSettings.memory,
    cluster: str | None = None,
    keep_bots: bool = False,
    by_behaviour: bool = True,
    prune: bool = True,
    max_urls: int = TrainSettings.max_urls,
    max_counts: int = TrainSettings.max_counts,
    max_age: str | float = TrainSettings.max_age,
    deny: str | Sequence[str] = (),
    undeny: str | Sequence[str] = (),
    progress: Progress | None = None,
    **reading: Unpack[ReadKeywords],
) -> Model:
    """Learn a model from logs of any size, within `memory`, and write it to `out` if that is given.

    With `update=True`, the lines that the model at `out` has not counted are added to it; `update` may also
    be a model. Its old counts halve over `half_life`, and a URL stays for `max_age` after its last success.
    `prune` holds the model to that age, to `max_urls`, and to `max_counts` rows in each table. Without
    `by_behaviour`, bots and prefetches are known only by their agents and marks. The patterns of `deny`
    join the model's deny list, which holds wherever the model is used, and those of `undeny` leave it.

    An update that meets a damaged archive learns from the rest, saves, and then raises `ForefetchError`.

    `cluster` is the address of a Dask scheduler, or "local". `progress` is called with a stage, the work
    done and its total. The reading options are those of `read`.
    """
    settings = TrainSettings(
        keep_bots=keep_bots,
        by_behaviour=by_behaviour,
        memory=memory,
        half_life=half_life,
        prune=prune,
        max_urls=max_urls,
        max_counts=max_counts,
        max_age=max_age,
    )
    run = train_counted(
        log,
        out,
        settings,
        update=update,
        cluster=cluster,
        deny=deny,
        undeny=undeny,
        progress=progress,
        **reading,
    )
    run.raise_for_damage()
    return run.model


def train_counted(
    log: LogInput,
    out: str | os.PathLike[str] | None,
    settings: TrainSettings,
    *,
    update: bool | Model = False,
    cluster: str | None = None,
    deny: Sequence[str] = (),
    undeny: Sequence[str] = (),
    progress: Progress | None = None,
    **reading: Unpack[ReadKeywords],
) -> TrainingRun:
    """`train`, with the account of what was read; the run's model is fitted."""
    progress = progress or no_progress
    deny, undeny = SafetyRules(deny=deny).deny, SafetyRules(deny=undeny).deny
    if out is not None and not (update is True and Path(out).is_file()):
        _check_output(log, out, update)  # before the lock, which would leave a file
    with nullcontext() if out is None else WriteLock(out).waiting():
        kept = () if out is None else _check_output(log, out, update)
        with closing(_engine(cluster, settings, progress)) as engine:
            engine.survives_damage = update is not False  # a new model would replace a whole one
            run = count_logs(engine, log, settings, _base(update, out), dict(reading))
        progress(FITTING, 0, None)
        model = run.model.denying([*kept, *deny])
        model = replace(model, deny=tuple(pattern for pattern in model.deny if pattern not in undeny))
        model = finished(model, run.sample)
        if out is not None:
            archive.write(model, out)
    return replace(run, model=model)


def _base(update: bool | Model, out: str | os.PathLike[str] | None) -> Model | None:
    if isinstance(update, Model):
        return update
    if update and out is None:
        raise UsageError("update=True needs the model file as `out`; or pass a model as `update`.")
    if not update or out is None:
        return None
    if Path(out).exists() and Path(out).stat().st_size:
        return load(out)
    _log.info("%s does not exist yet, so this starts a new model.", out)
    return None


def _check_output(log: LogInput, out: PathLike, update: bool | Model) -> tuple[str, ...]:
    """Refuse a file that this run would lose, and give the deny list of one that it replaces."""
    if update is False or not (Path(out).is_file() and Path(out).stat().st_size):
        return check_replaceable(out, "train", local_inputs(log))
    if update is True or _continues(update, load(out)):
        return ()
    return check_replaceable(out, "train")


def _continues(model: Model, earlier: Model) -> bool:
    """Whether the model has read all that the earlier one has, and learned live no less."""
    ours, theirs = model.history, earlier.history
    unread = theirs.bookmarks.join(ours.bookmarks, on=["length", "digest"], how="left")
    behind = (pl.col("offset_right") < pl.col("offset")).fill_null(True)
    return unread.filter(behind).is_empty() and theirs.served.periods.equals(ours.served.periods)


def _engine(cluster: str | None, settings: TrainSettings, progress: Progress) -> Engine:
    if cluster is None:
        return LocalEngine(settings, progress)
    try:
        from forefetch.training.cluster import ClusterEngine
    except ImportError as error:
        raise ForefetchError("Training on a cluster needs Dask; install the extra named cluster.") from error
    return ClusterEngine(cluster, settings, progress)
