"""What an export target is, and what several of them share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

from forefetch.browser import published
from forefetch.browser.published import PublishedRules
from forefetch.browser.rules.patterns import url_regex
from forefetch.browser.rules.plan import RulePlan
from forefetch.browser.writing import NOTICE
from forefetch.errors import UsageError
from forefetch.http.browsers import TOUCH_AGENT
from forefetch.http.members import CREDENTIAL_HEADERS as CREDENTIAL_HEADERS
from forefetch.options import RuleOptions

CHECK_STEP = "See whether the rules work, with the address of your site:\nforefetch check https://example.com"

WHY_BEACON = (
    "Add this to your pages. It reports the prefetches that are used, so that the next export can be tuned"
)
_BEACON_TAG = f'<script src="{published.BEACON_SCRIPT}" async></script>'
_RULE_FILE = f"{published.RULES_FOLDER}[0-9a-z-]+[.]json"
_OTHER_PATHS = (published.BEACON_SCRIPT, published.USED_PATH, published.TIMING_PATH)


@dataclass(frozen=True)
class Place:
    out: Path  # where the export is written
    installed: PurePath  # where the server will find it


class Bundle(NamedTuple):
    files: dict[str, str]  # by path within the export
    steps: list[str]  # how to install them; the later lines of a step are to be pasted


@dataclass(frozen=True)
class Target:
    bundle: Callable[[RulePlan, Place], Bundle]
    # Limits go into the choice of rules, so that the estimate is of what is really exported.
    limit: Callable[[RuleOptions, Place], RuleOptions] = lambda options, place: options
    sends_headers: bool = True
    has_rules: bool = True


def served_files(rules: PublishedRules) -> dict[str, str]:
    """The rule files and the beacon's script, laid out as on the site."""
    return {path.lstrip("/"): text for path, text in rules.files.items()}


def timing_file(plan: RulePlan) -> dict[str, str]:
    """An empty file for the timing beacon to ask for, on a host that cannot be told to answer 204."""
    return {published.TIMING_PATH.lstrip("/"): ""} if plan.options.control else {}


def by_regex(by_page: dict[str, str]) -> dict[str, str]:
    return {url_regex(page): value for page, value in by_page.items()}


def beacon_step(plan: RulePlan) -> str:
    if plan.options.control:
        gets = "only the plain hover rule" if plan.options.against == "plain" else "no rules"
        return (
            "Add this to every page. It switches the rules on, and reports page times to the log. "
            f"The control group, {plan.options.control * 100:g}% of visitors, gets {gets}:\n{_BEACON_TAG}"
        )
    return f"{WHY_BEACON}:\n{_BEACON_TAG}"


def last_steps(plan: RulePlan) -> list[str]:
    """What follows the reload of any server."""
    return [beacon_step(plan), CHECK_STEP]


def config_values(rules: PublishedRules, place: Place) -> dict[str, str]:
    """What every server's configuration is filled in with: the constants of `published`, and these."""
    constants = {name.lower(): value for name, value in vars(published).items() if name.isupper()}
    own = {
        "folder": _config_path(place),
        "member_cookies": rules.members.member_pattern,
        "guest_cookies": rules.members.guest_pattern,
        "touch_agent": TOUCH_AGENT,
        "untracked": rules.untracked,
        "rule_file": _RULE_FILE,
        # Whole names only: any other path that matched would slip past the site's own lines.
        "own_path": "(?:{})".format("|".join([_RULE_FILE, *(p.replace(".", "[.]") for p in _OTHER_PATHS)])),
    }
    return constants | own | {"notice": NOTICE, "site_folder": published.FOLDER}


def _config_path(place: Place) -> str:
    """The export's folder on the server, fit to stand between quotes."""
    path = place.installed.as_posix().rstrip("/")
    if not place.installed.is_absolute() or re.search(r'["\\${}*?\[\]\x00-\x1f]', path):
        raise UsageError(
            f"A server's configuration cannot name the folder {path}; "
            "give --install-path an absolute path without quotes, brackets, wildcards or $."
        )
    return path
