"""The `train` call."""

import logging
import os
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

from forefetch.calls import taking, values_of
from forefetch.errors import ForefetchError, UsageError
from forefetch.files import PathLike
from forefetch.logs.reading import LogInput, local_inputs
from forefetch.options import Progress
from forefetch.predict import archive
from forefetch.predict.model import Model
from forefetch.predict.model_file import WriteLock, check_replaceable, load, site_of
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.training.engine import FITTING, Engine, LocalEngine, no_progress
from forefetch.training.finishing import finished
from forefetch.training.learning import TrainingRun, count_logs
from forefetch.training.settings import TrainOptions, TrainSettings

_log = logging.getLogger("forefetch")


@taking(TrainOptions)
def train(log: LogInput, options: TrainOptions) -> Model:
    """Learn a model from logs of any size, within `memory`, and write it to `out` if that is given.

    With `update=True` the model at `out` is updated; `update` may also be a model. An update that meets a
    damaged archive learns from the rest, saves, and then raises `ForefetchError`.
    """
    run = train_counted(log, options)
    run.raise_for_damage()
    return run.model


def train_counted(log: LogInput, options: TrainOptions) -> TrainingRun:
    """`train`, with the account of what was read; the run's model is fitted."""
    out, update, progress = options.out, options.update, options.progress or no_progress
    settings = TrainSettings(**values_of(options, TrainSettings))
    deny, undeny = SafetyRules(deny=options.deny).deny, SafetyRules(deny=options.undeny).deny
    if out is not None and not (update is True and Path(out).is_file()):
        _check_output(log, out, update)  # before the lock, which would leave a file
    with nullcontext() if out is None else WriteLock(out).waiting():
        kept = () if out is None else _check_output(log, out, update)
        with closing(_engine(options.cluster, settings, progress)) as engine:
            engine.survives_damage = update is not False  # a new model would replace a whole one
            run = count_logs(engine, log, settings, _base(update, out), options.reading())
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
    if update is True or update.history.includes(site_of(out).history):
        return ()
    return check_replaceable(out, "train")


def _engine(cluster: str | None, settings: TrainSettings, progress: Progress) -> Engine:
    if cluster is None:
        return LocalEngine(settings, progress)
    try:
        from forefetch.training.cluster import ClusterEngine
    except ImportError as error:
        raise ForefetchError("Training on a cluster needs Dask; install the extra named cluster.") from error
    return ClusterEngine(cluster, settings, progress)
