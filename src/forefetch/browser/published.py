"""What a site sends to browsers once its rules are chosen, as plain text that any server can hold."""

import json
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Literal, Self

from forefetch.http.browsers import REFUSED as REFUSED
from forefetch.http.browsers import TIERS
from forefetch.http.members import Members

FOLDER = "/forefetch/"
RULES_FOLDER = f"{FOLDER}rules/"
HOVER_PATH = f"{RULES_FOLDER}hover.json"
PERSONAL_PATH = f"{RULES_FOLDER}personal.json"  # what a signed-in visitor gets in its place
EMPTY_PATH = f"{RULES_FOLDER}none.json"
TOUCH_PREFIX = f"{RULES_FOLDER}touch-"  # with a file's name, what a phone gets in its place
BEACON_SCRIPT = f"{FOLDER}beacon.js"
BEACONS_FOLDER = "/.forefetch/"
USED_PATH = f"{BEACONS_FOLDER}used"  # as traffic/prefetches/markers.py reads it; the proxy loads no Polars
TIMING_PATH = f"{BEACONS_FOLDER}timing"

PYTHON_FILE = "forefetch.rules"  # all that the middleware reads: a line of comment, and then JSON
_FORMAT = 1

RULES_TYPE = "application/speculationrules+json"
# Chromium reuses a fresh rule file whatever its Vary says, so only no-cache notices a sign-in.
RULES_CACHE_CONTROL = "private, no-cache"
RULES_VARY = "Cookie, Authorization, User-Agent"
SCRIPT_CACHE_CONTROL = "max-age=600"

# Found in the Sec-Speculation-Tags of a prefetch that is meant for signed-out visitors alone. Open tabs may
# have the rules of version 0.2, whose tag names no tier. \x22 is a quote that every configuration can hold.
EARLY_TAG = rf"\x22forefetch(?:-(?:{'|'.join(TIERS[:-1])}))?\x22"

CLICK_IDS = ("gclid", "fbclid", "msclkid", "_ga", "_gl")
_TRACKING = ("utm_source", "utm_medium", "utm_campaign", "utm_term", "utm_content", "utm_id", *CLICK_IDS)
NO_VARY_SEARCH = "params=({})".format(" ".join(f'"{name}"' for name in _TRACKING))


Visitor = Literal["member", "touch", "pointer"]


@dataclass(frozen=True)
class PublishedRules:
    """The files of the rules, and the value of each page's Speculation-Rules header.

    A page has the same header for every visitor, so that a shared cache may store it. Members, phones and
    pointers are told apart when they ask for the files that it names.
    """

    files: dict[str, str] = field(default_factory=dict)
    """Rule files and the beacon's script, by URL path."""
    pages: dict[str, str] = field(default_factory=dict)
    """The header of each page with rules of its own."""
    default: str = ""
    """The header of all other pages; empty if there are no rules."""
    untracked: str = "(?!)"
    """A regular expression whose group is a URL up to its first tracking parameter. It ignores case."""
    members: Members = field(default_factory=Members)
    links: dict[str, str] = field(default_factory=dict)
    """The Link header of each page with assets to preload."""

    def to_json(self) -> str:
        return json.dumps({"format": _FORMAT} | asdict(self), indent=1)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Read what `to_json` wrote. Raises ValueError for anything that could fail while it is served."""
        try:
            stored = json.loads(text)
            if stored.pop("format") != _FORMAT:
                raise ValueError("another version of forefetch wrote it")
            rules = cls(**stored | {"members": Members(**stored["members"])})
            rules.members.sent({})
            "".join(rules.files.values()).encode()
            headers = "".join([rules.default, *rules.pages.values(), *rules.links.values()])
            is_whole = {EMPTY_PATH, PERSONAL_PATH} <= rules.files.keys() and rules._untracked.groups
        except (AttributeError, KeyError, TypeError, re.error) as error:
            raise ValueError("it is not an export") from error
        if not (is_whole and headers.isascii() and headers.isprintable()):
            raise ValueError("it is not an export")
        return rules

    def page(self, target: str) -> str:
        """The page that a request is for: its target up to the first tracking parameter."""
        tracked = self._untracked.match(target) if "?" in target else None
        return tracked[1] if tracked else target

    def header(self, target: str) -> str:
        return self.pages.get(self.page(target), self.default)

    def file_for(self, path: str, visitor: Visitor) -> str | None:
        """The path of the file that answers a request for `path`; None if that is none of ours.

        A cached page may name a rule file of an earlier export, and then gets an empty one.
        """
        if not (path.startswith(RULES_FOLDER) and self.files):
            return path if path in self.files else None
        if visitor == "member":
            return PERSONAL_PATH if path == HOVER_PATH else EMPTY_PATH
        path = for_touch(path) if visitor == "touch" else path
        return path if path in self.files else EMPTY_PATH

    @cached_property
    def _untracked(self) -> re.Pattern[str]:
        return re.compile(self.untracked, re.IGNORECASE)


def for_touch(path: str) -> str:
    return TOUCH_PREFIX + path.removeprefix(RULES_FOLDER)
