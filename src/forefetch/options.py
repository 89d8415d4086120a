"""The options of the public calls and commands, each declared once. `calls.py` derives the rest.

Those of `train`, `simulate`, `warm` and `serve` stand beside their settings, and build on the groups here.
`--help` loads these modules, so they import neither Polars, NumPy nor Numba. Every command loads
this one, so its classes go without the generated methods that nothing uses.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from forefetch.calls import PYTHON_ONLY, Flag, checked, values_of
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.http.strangers import cookie_names
from forefetch.units import byte_size, seconds, share

if TYPE_CHECKING:
    from forefetch.predict.custom import PlainPredictor

MOST_ADDRESSES = 32

Against = Literal["nothing", "plain"]
Objects = Literal["pages", "all"]
Progress = Callable[[str, float, float | None], None]  # a stage, the work done, and of how much if known


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LogOptions:
    """How logs are read, and which of their requests are kept."""

    _heading = "Reading"

    format: str | None = None
    """A format's name, or an Apache LogFormat or nginx log_format string. Detected by default."""
    field: Mapping[str, str] | Iterable[str] | str | None = ()
    """Where a column is in a JSON, CSV or Parquet log, as in url=request.path."""
    since: str | date | None = None
    """Keep requests from this time on: 2024-05-01, 2024-05-01T12:00, or an age such as 7d."""
    until: str | date | None = None
    """Keep requests before this time."""
    host: str | None = None
    """Keep one site; chosen by referrer where the log has no host field."""
    include: Iterable[str] | str | None = ()
    """Keep only URLs that match this regular expression."""
    exclude: Iterable[str] | str | None = ()
    """Drop URLs that match this regular expression."""
    timezone: str | None = "UTC"
    """The zone of times that name none, in the log and in --since and --until."""
    time_format: str | None = None
    """A strftime format for unusual times, or dmy or mdy for dates such as 01/02/2024."""

    def reading(self) -> dict[str, Any]:
        """The reading options alone, as keywords."""
        return values_of(self, LogOptions)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReadingWithProgress(LogOptions):
    progress: Annotated[Callable[[int, int | None], None] | None, PYTHON_ONLY] = None
    """Called with the bytes read, and their total if that is known."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReadingInStages(LogOptions):
    progress: Annotated[Progress | None, PYTHON_ONLY] = None
    """Called with the stage of the work, how much of it is done, and its total if that is known."""


@checked
@dataclass(frozen=True)
class SafetyRules:
    """The adjustable part of the judge. Patterns are regular expressions, found anywhere in a URL.

    `allow` lifts only the guesses made from a URL's text: secrets, other hosts and the evidence still count.
    """

    _heading = "Safety"

    allow: Sequence[str] = ()
    """Do not take URLs that match this regular expression for actions, private pages or feeds."""
    deny: Sequence[str] = ()
    """Never fetch ahead or publish URLs that match this regular expression."""
    hosts: Annotated[Sequence[str], Flag("allow_host")] = ()
    """A host whose URLs may be fetched into a cache, as example.com or *.example.com."""
    max_size: Annotated[str | float, Flag("max_file_size")] = "10MB"
    """The largest object to fetch ahead."""
    max_age: str | float = "30d"
    """How recently a URL must have been served."""
    min_addresses: int = 3
    """Distinct client addresses that must have requested a URL before browsers are told of it."""
    known_urls_only: bool = False
    """Do not fetch a URL ahead until somebody has requested it."""

    def __post_init__(self) -> None:
        for name in ("allow", "deny", "hosts"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for pattern in (*self.allow, *self.deny):
            from forefetch.traffic.safety.settings import check_pattern  # late, as it loads Polars

            check_pattern(pattern)
        byte_size(self.max_size)
        seconds(self.max_age)
        if not 1 <= self.min_addresses <= MOST_ADDRESSES:
            raise UsageError(f"The least number of addresses must be from 1 to {MOST_ADDRESSES}.")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SafetyOption:
    safety: SafetyRules | None = None
    """What may be fetched ahead and named, as a `SafetyRules`."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CookieOption:
    anonymous_cookies: Annotated[Sequence[str], Flag("anonymous_cookie", heading="Safety")] = ()
    """A cookie that never changes a page, so that who has it is still a stranger. A final * stands for any
    ending."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SignInOption:
    signed_in_cookies: Annotated[Sequence[str], Flag("signed_in_cookie", heading="Safety")] = ()
    """A cookie that all signed-in visitors have, and no others. Browsers without it fetch links before the
    press. A final * stands for any ending."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PublicOption:
    public: Annotated[bool, Flag(heading="Safety")] = False
    """The site has no private pages, so a URL may be named to browsers without evidence that it is public."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SiteOption(PublicOption):
    site: str | None = None
    """The site's address, such as https://example.com. It is asked, as by a stranger, which pages are public,
    how they show who is signed in, and what a cache may keep."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BotOption:
    keep_bots: bool = False
    """Count bots and crawler-length visits like any other traffic."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MemoryOption:
    memory: str | float = "2GB"
    """The memory to stay within; what does not fit goes to TMPDIR."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BudgetOption:
    budget: float = 3.0
    """Wasted fetches allowed per instant click."""
    max_extra: str | float = "30%"
    """The most page requests that browser rules may add to those of a plain hover rule, per page view."""


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """The options and limits under which browser rules are chosen: the user's, and the export target's."""

    budget: float = BudgetOption.budget
    max_extra: float = share(BudgetOption.max_extra)
    signed_in_cookies: Sequence[str] = ()
    anonymous_cookies: Sequence[str] = ()
    public: bool = False  # name URLs without evidence that they are public
    prerender: bool = False  # render each page's likeliest next page, instead of only fetching it
    preload: bool = False  # also list the assets that each page always needs
    control: float = 0.0  # the share of visitors to compare the others with
    against: Against = "nothing"  # what those get
    max_pages: int = 1000  # servers try their patterns one after another
    page_pattern: str = ""  # a regular expression for the pages that can be given rules
    sees_requests: bool = True  # whether the host can give signed-in visitors other rules, and refuse them
    sees_devices: bool = True  # whether it can give phones other rules than pointers
    asks_application: bool = False  # whether the application can tell it who is signed in

    def __post_init__(self) -> None:
        if not (isinstance(self.budget, int | float) and 0 <= self.budget < math.inf):
            raise UsageError(
                f"The budget is the wasted fetches allowed per instant click, such as 3, not {self.budget!r}."
            )
        if self.against == "plain" and not self.control:
            raise UsageError("--against plain says what the control group gets; add --control, such as 50%.")
        for name in ("signed_in_cookies", "anonymous_cookies"):
            object.__setattr__(self, name, tuple(cookie_names(getattr(self, name))))


def control_share(control: str | float) -> float:
    """The size of the control group, from 10% or 0.1; 0 for no experiment."""
    fraction = share(control)
    if fraction and not 0.001 <= fraction <= 0.999:
        raise UsageError(
            f"An experiment needs visitors in both groups; give --control as 10%, not {control}."
        )
    return round(fraction, 4)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrafficOptions(BotOption, ReadingWithProgress):
    """Which requests of a log count."""

    objects: Objects = "pages"
    """Pages alone, or assets too."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SplitOptions(TrafficOptions):
    """Where training ends and the test begins."""

    _heading = "Split"

    train: str | float = 0.8
    """Requests to train on: a count, or a share such as 80%."""
    test: str | float | None = None
    """Requests to test on; by default, all the rest."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CaseOptions:
    """Which cases are mined and kept. The defaults are the paper's."""

    _heading = "Cases"

    length: str | int = "1-5"
    """Requests in a case's problem: one length, or a range."""
    window: str | int = 1
    """How soon the solution must come: a number of requests, or a time such as 30s."""
    min_support: str | float = 10
    """Occurrences that a case needs: a count, or a share of the requests such as 2%."""
    min_confidence: str | float = "10%"
    """How often its solution must follow its problem."""
    sets: bool = False
    """Match any subset of the latest requests, in any order."""
    solutions: int = 1
    """URLs in a solution, which is right when any of them comes."""


@dataclass(frozen=True, eq=False, repr=False)
class ParseOptions(ReadingWithProgress):
    out: PathLike | None = None
    """Where to write the table: a .parquet, .csv or .jsonl file. Without it, the logs are only checked."""


@dataclass(frozen=True, eq=False, repr=False)
class AnalyzeOptions(
    SiteOption, BudgetOption, MemoryOption, BotOption, SafetyOption, SignInOption, ReadingInStages
):
    out: PathLike = "."
    """The folder for report.html and model.ff."""
    _: KW_ONLY
    replay: int | str = 200_000
    """How many of the latest requests predictors and caches are tried on, or all."""
    full: bool = False
    """Also compare all predictors and cache policies."""


@dataclass(frozen=True, eq=False, repr=False)
class ExportOptions(SiteOption, BudgetOption, SafetyOption, SignInOption, CookieOption):
    to: str
    """nginx, caddy, apache, python (Django, WSGI, ASGI), headers (Netlify, Cloudflare Pages), speculation
    (any static host) or urls."""
    out: PathLike
    """The folder to write."""
    _: KW_ONLY
    prerender: bool = False
    """Render each page's likeliest next page ahead, running its scripts, instead of only fetching it."""
    preload: bool = False
    """Add Link headers for the assets that a page always needs."""
    control: str | float = "0"
    """The share of visitors, such as 10%, who form a control group for measure to compare the others with."""
    against: Against = "nothing"
    """What the control group gets: no rules, or the plain rule that fetches any safe link on hover."""
    progress: Annotated[Progress | None, PYTHON_ONLY] = None
    """Called with the stage of the visit to `site`, how much of it is done, and its total."""
    install_path: Annotated[PathLike | None, Flag(hint=str)] = None
    """Where the server will find the folder, if you copy it elsewhere."""
    force: bool = False
    """Write the export even if it has lost most of what the last one had."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MeasureOptions(ReadingWithProgress):
    control: str | float | None = None
    """The control share that was set, such as 10%. By default, the one that the beacons name."""
    keep_bots: bool = False
    """Count headless browsers too."""


@dataclass(frozen=True, eq=False, repr=False)
class RouteListOptions(SafetyOption):
    urls: Annotated[str | Sequence[str] | None, Flag("url")] = None
    """Give the route of this URL and the verdict on it. It need not be in the log."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CaseListOptions(CaseOptions, TrafficOptions):
    containing: str | None = None
    """Keep the cases with this text in one of their URLs."""
    variables: Annotated[bool, PYTHON_ONLY] = False
    """List the cases with variables instead, such as /article/:id to /article/:id/pdf. Of the options that
    shape cases, only the two thresholds apply to them."""


@dataclass(frozen=True, eq=False, repr=False)
class EvaluateOptions(CaseOptions, SplitOptions):
    predictors: Annotated["str | Sequence[str | PlainPredictor] | None", Flag("predictor", Sequence)] = None
    """popular, markov, cb1 to cb5, longest-match, most-confident, union, habits or blend. By default all."""
    _: KW_ONLY
    learn: bool = False
    """Let the site-wide counts go on growing during the test, for every predictor, and refit blend."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HabitOptions(TrafficOptions):
    _heading = "Habits"

    visitor: str | None = None
    """List one visitor, by client address."""
    pooled: bool = False
    """Mine all visitors as one population: interests are then trending, and faded sets fading."""
    top: int | None = None
    """List this many of the most active visitors; by default all, but 10 as text in the terminal."""
    window: str | float | None = None
    """The length of a transaction; by default 5m."""
    decay: str | float | None = None
    """What a window weighs beside the next; 1 gives plain rules. By default 0.9, unless with --pooled."""
    min_support: str | float | None = None
    """The share of all weight that makes a set frequent; by default 20%, and 1% with --pooled."""
    min_confidence: str | float = "50%"
    """The weighted confidence that a rule needs."""
    min_windows: int = 3
    """A visitor with fewer windows has no habits."""
    max_size: int | None = None
    """The most URLs in a set; by default 3."""
    maximal: bool = False
    """List only the largest sets of each label, whatever their size."""
    max_sets: int = 100_000
    """A visitor with more sets keeps the sizes that fit."""
    age_idle: bool = False
    """Let windows without requests age the weights too."""
    drop_dynamic: bool = False
    """Leave out scripts and URLs with a query."""
    tune: bool = False
    """Learn whichever of window, decay and minimum support is not given, and test the choice."""
    train: str | float = 0.8
    """Requests to tune on: a count, or a share such as 80%."""

    def __post_init__(self) -> None:
        for name in ("top", "max_size", "max_sets"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"--{name.replace('_', '-')} must be at least 1.")
        if self.maximal and self.max_size is not None:
            raise UsageError("Maximal sets are listed at any size; give --maximal or --max-size, not both.")
        if self.pooled and (self.tune or self.visitor is not None):
            raise UsageError(
                "--pooled mines all visitors as one, so it goes with neither --visitor nor --tune."
            )
