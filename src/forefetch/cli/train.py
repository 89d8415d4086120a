from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, showing_progress
from forefetch.report.figures import printable
from forefetch.training.settings import TrainOptions

if TYPE_CHECKING:
    from forefetch.training.learning import TrainingRun


@command
def train(logs: Logs, /, options: TrainOptions, *, as_json: JsonFlag = False) -> None:
    """Build or update a model, from logs of any size."""
    from forefetch.training.run import train_counted

    with showing_progress() as progress:
        run = train_counted(logs, replace(options, progress=progress))
    out, update = Path(options.out or ""), bool(options.update)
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
