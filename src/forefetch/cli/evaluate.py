from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, reading_progress
from forefetch.files import begins_with, check_output, replacing
from forefetch.options import EvaluateOptions

if TYPE_CHECKING:
    from forefetch.predict.evaluation import Evaluation


@command
def evaluate(
    logs: Logs, /, options: EvaluateOptions, *, predictions: Path | None = None, as_json: JsonFlag = False
) -> None:
    """Score predictors on held-out requests.

    Args:
        predictions: Write each scored request and its guesses to this JSON lines file.
    """
    from forefetch.logs.reading import local_inputs

    if predictions:
        is_ours = begins_with(rb'\{"actual":[^\n]*"predicted":\{')
        check_output(
            predictions, "a list of predictions", is_ours, inputs=local_inputs(logs), option="--predictions"
        )
    with reading_progress() as progress:
        result = forefetch.evaluate(logs, **vars(replace(options, progress=progress)))
    if predictions:
        with replacing(predictions) as scratch:
            result.predictions().write_ndjson(scratch)
    if as_json:
        print_json({"scored": result.scored, "predictors": result.predictors.to_dicts()})
    else:
        _show(result, several=options.solutions > 1 or "union" in (options.predictors or ()))


def _show(result: "Evaluation", several: bool) -> None:
    columns = {
        "top1": "top 1",
        "top3": "top 3",
        "top5": "top 5",
        "top20": "top 20",
        "mrr20": "MRR",
        "precision": "precision",
        "coverage": "coverage",
    }
    if several:
        columns |= {"answer_precision": "any right", "answer_size": "URLs"}
    rows = [
        (row["name"], *(f"{row[column]:.3f}" for column in columns), "" if row["gap_high"] < 0 else "*")
        for row in result.predictors.iter_rows(named=True)
    ]
    print_table(("predictor", *columns.values(), ""), rows)
    print(f"{result.scored:,} requests scored. * The best at top 1, or within noise of it.")
