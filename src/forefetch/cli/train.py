from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from forefetch.cli.output import JsonFlag, print_json
from forefetch.cli.progress import showing_progress
from forefetch.cli.reading import DEFAULT_READING, Logs, ReadFlags
from forefetch.cli.split import KeepBots
from forefetch.report.terminal import printable
from forefetch.training.settings import TrainSettings

if TYPE_CHECKING:
    from forefetch.training.learning import TrainingRun

Memory = Annotated[str, Parameter(help="The memory to stay within; what does not fit goes to TMPDIR.")]

_Patterns = Annotated[tuple[str, ...], Parameter(negative="", show_default=False, group="Safety")]
_DEFAULT = TrainSettings()


def train(
    logs: Logs,
    /,
    *,
    out: Path,
    update: Annotated[bool, Parameter(negative="")] = False,
    half_life: str = str(_DEFAULT.half_life),
    cluster: str | None = None,
    memory: Memory = str(_DEFAULT.memory),
    keep_bots: KeepBots = False,
    by_behaviour: bool = True,
    prune: Annotated[bool, Parameter(group="Limits")] = True,
    max_urls: Annotated[int, Parameter(group="Limits")] = _DEFAULT.max_urls,
    max_counts: Annotated[int, Parameter(group="Limits")] = _DEFAULT.max_counts,
    max_age: Annotated[str, Parameter(group="Limits")] = str(_DEFAULT.max_age),
    deny: _Patterns = (),
    undeny: _Patterns = (),
    as_json: JsonFlag = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Build or update a model, from logs of any size.

    Args:
        out: The model file.
        update: Add to the model the lines that it has not counted yet.
        half_life: In an update, the time over which old counts halve, or off.
        cluster: The address of a Dask scheduler, or local to start workers here.
        by_behaviour: Tell bots and prefetches by what they do, besides what they say.
        prune: Keep the model within these limits.
        max_urls: The most URLs to keep; the least requested go.
        max_counts: The most rows in each table of counts; the smallest go.
        max_age: In an update, how long a URL stays after its last success.
        deny: Never fetch ahead or publish URLs that match this regular expression. The model keeps it.
        undeny: Take this pattern off the model's deny list.
    """
    from forefetch.training.run import train_counted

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
    with showing_progress() as progress:
        run = train_counted(
            logs,
            out,
            settings,
            update=update,
            cluster=cluster,
            deny=deny,
            undeny=undeny,
            progress=progress,
            **reading.options(),
        )
    summary = _summary(run, out)
    if as_json:
        print_json(summary)
    else:
        _print_summary(run, summary, out, update)
    run.raise_for_damage()


def _print_summary(run: "TrainingRun", summary: dict[str, Any], out: Path, update: bool) -> None:
    lines = f"{summary['lines']:,} {'new lines' if update else 'lines'}"
    counted = f", of which {run.requests:,} count" if summary["lines"] else ""
    print(f"Read {lines}{counted}. {printable(str(out))} holds {summary['urls']:,} URLs.")
    if run.model.deny:
        print(printable(f"It denies {' '.join(run.model.deny)}"))
    for note in summary["notes"]:
        print(note)


def _summary(run: "TrainingRun", out: Path) -> dict[str, Any]:
    return {
        "model": str(out),
        "lines": run.parsed.lines if run.parsed else 0,
        "skipped": run.parsed.skipped if run.parsed else {},
        "counted": run.requests,
        "funnel": run.funnel,
        "urls": run.model.facts.frame.height,
        "partitions": run.partitions,
        "deny": run.model.deny,
        "notes": run.shortcuts(),
    }
