"""The options and limits under which browser rules are chosen: the user's, and the export target's."""

import math
from dataclasses import dataclass

from forefetch.errors import UsageError
from forefetch.options import BudgetOption
from forefetch.units import share


@dataclass(frozen=True, kw_only=True)
class RuleOptions(BudgetOption):
    prerender: bool = False  # render each page's likeliest next page, instead of only fetching it
    preload: bool = False  # also list the assets that each page always needs
    control: float = 0.0  # the share of visitors who get no rules, to compare the others with
    max_pages: int = 1000  # servers try their patterns one after another
    page_pattern: str = ""  # a regular expression for the pages that can be given rules
    max_routes: int = 100  # of pages with eager rules
    route_pattern: str = ""  # a regular expression for the routes that can be given such rules
    sees_cookies: bool = True  # whether the host can give strangers other rules than signed-in visitors

    def __post_init__(self) -> None:
        if not (isinstance(self.budget, int | float) and 0 <= self.budget < math.inf):
            raise UsageError(
                f"The budget is the wasted fetches allowed per instant click, such as 3, not {self.budget!r}."
            )


def control_share(control: str | float) -> float:
    """The size of the control group, from 10% or 0.1; 0 for no experiment."""
    fraction = share(control)
    if fraction and not 0.001 <= fraction <= 0.999:
        raise UsageError(
            f"An experiment needs visitors in both groups; give --control as 10%, not {control}."
        )
    return round(fraction, 4)
