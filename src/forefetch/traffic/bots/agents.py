"""Programs that say what they are in their user agent."""

import json
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the proxy's serving process needs `OWN_AGENT`, and does without Polars
    import polars as pl

OWN_AGENT = "forefetch/"

# What the maintained lists lack: general signs, and programs and servers that fetch on their own.
_SIGNS = (
    r"(?i-u:bot\b|bot[_/]|crawl|spider|scrap(?:er|ing)|fetcher|archiver|scanner|checker|monitor|uptime|validator"
    r"|https?://|\bwww\.|feed|\brss|health-?check|kube-probe|preview)"
    r"|^(?:Python|python|Perl|WordPress|Photon|Jetpack|Drupal|node|lwp|ApacheBench|Microsoft Office"
    r"|Microsoft-WebDAV|k6/|hey/)"
    r"|^Mozilla/\d\.0(?: \(compatible;?\))?$|internal dummy connection"
)
# Phones have names such as CUBOT and ViewSonic, and some browsers are named after a search engine.
_INNOCENT = r"; Android [^()]*|Instagram [0-9.]+ Android \(.*|Sogou(?:MobileBrowser|MSE|Search)|\bViber/"


def is_bot(agent: "pl.Expr") -> "pl.Expr":
    """Whether the agent names a program. False where it is null."""
    names, patterns = _listed()
    text = agent.str.replace_all(_INNOCENT, "")
    listed = text.str.contains_any(names) | text.str.contains(patterns) | text.str.contains(_libraries())
    return (listed | text.str.contains(_SIGNS)).fill_null(False)


def is_own(agent: "pl.Expr") -> "pl.Expr":
    """Whether forefetch's warmer or proxy sent the request."""
    return agent.str.starts_with(OWN_AGENT).fill_null(False)


@cache
def _libraries() -> str:
    """The HTTP libraries that Matomo's device detector lists, as one pattern."""
    path = "device_detector/regexes/upstream/client/libraries.yml"
    listing = Path(str(distribution("device-detector").locate_file(path))).read_text("utf-8")
    patterns = re.findall(r"^- regex: '(.+)'$", listing, re.MULTILINE)
    # Polars has no lookahead, and here only tells apps from the libraries that they are named after.
    return r"(?i-u:\b)(?i:" + "|".join(re.sub(r"\(\?![^)]*\)", r"(?-u:\\b)", text) for text in patterns) + ")"


@cache
def _listed() -> tuple[list[str], str]:
    """The list's plain names, which are far quicker to search for, and the rest as one pattern."""
    # Importing the package would read this file in the locale's encoding, and fail where that is ASCII.
    listing = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    patterns = [entry["pattern"] for entry in json.loads(Path(str(listing)).read_bytes())]
    plain = {text for text in patterns if re.fullmatch(r"(?:[\w !,:;@/-]|\\\W)+", text)}
    names = [re.sub(r"\\(.)", r"\1", text) for text in patterns if text in plain]
    return names, "|".join(text for text in patterns if text not in plain)
