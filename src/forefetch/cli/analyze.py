"""`forefetch analyze`."""

from pathlib import Path

from forefetch.browser.rules.options import DEFAULT_BUDGET
from forefetch.cli.output import JsonFlag, Switch, print_json
from forefetch.cli.progress import showing_progress
from forefetch.cli.reading import DEFAULT_READING, Logs, ReadFlags
from forefetch.cli.safety import DEFAULT_SAFETY, SafetyFlags
from forefetch.cli.split import KeepBots
from forefetch.cli.summary import print_summary
from forefetch.cli.train import Memory


def analyze(
    logs: Logs,
    /,
    *,
    out: Path = Path(),
    budget: float = DEFAULT_BUDGET,
    replay: str = "200000",
    full: Switch = False,
    memory: Memory = "2GB",
    keep_bots: KeepBots = False,
    json: JsonFlag = False,
    safety: SafetyFlags = DEFAULT_SAFETY,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Say whether prefetching pays; write a report and a model.

    Parameters
    ----------
    out
        The folder for report.html and model.ff.
    budget
        Wasted fetches allowed per instant click.
    replay
        How many of the latest requests predictors and caches are tried on, or all.
    full
        Also compare all predictors and cache policies.
    """
    import forefetch

    with showing_progress() as progress:
        analysis = forefetch.analyze(
            logs,
            out,
            budget=budget,
            replay=replay,
            full=full,
            memory=memory,
            keep_bots=keep_bots,
            safety=safety.rules(),
            progress=progress,
            **reading.options(),
        )
    if json:
        print_json(analysis.to_dict())
    else:
        print_summary(analysis)
