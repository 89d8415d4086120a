from typing import Annotated, Literal

from cyclopts import Parameter

import forefetch
from forefetch.cli.flags import JsonFlag, ModelFile
from forefetch.cli.output import print_json, print_table


def predict(
    model: ModelFile,
    urls: Annotated[list[str], Parameter(name="URL")],
    /,
    *,
    top: int = 3,
    objects: Literal["pages", "all"] | None = None,
    predictor: str = "blend",
    as_json: JsonFlag = False,
) -> None:
    """Guess what follows the given URLs, and name the case behind each guess.

    Args:
        urls: A visit so far, oldest request first.
        top: How many guesses to give, up to 64.
        objects: Pages alone, or assets too. By default, pages unless the visit holds an asset.
        predictor: blend, or another name that evaluate knows.
    """
    guesses = forefetch.load(model).predict(urls, top, objects=objects, predictor=predictor)
    if as_json:
        print_json({"predictions": guesses.to_dicts()})
    else:
        rows = [(url, case, f"{probability:.1%}") for url, probability, case in guesses.iter_rows()]
        print_table(("next", "because", "probability"), rows, text_columns=2)
