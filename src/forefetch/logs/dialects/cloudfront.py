"""CloudFront's standard and real-time logs, in any of their outputs and with any choice of fields."""

import re
from collections.abc import Sequence

import polars as pl

from forefetch.logs.dialects.base import Dialect
from forefetch.logs.parsing.frames import mend

# The fields of a log that has no header. Older logs end sooner.
DEFAULT_FIELDS = """date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status
    cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header
    cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type
    cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type
    sc-content-type sc-content-len sc-range-start sc-range-end"""

# The fields of a real-time log that matter here, in their order, under their names in a standard log.
_REAL_TIME = {
    "timestamp": r"[0-9]{10}\.[0-9]{3}",
    "c-ip": r"[0-9.]{7,}|[0-9a-f]*:[0-9a-f:.]+",
    "sc-status": "[0-5][0-9]{2}",
    "sc-bytes": "[0-9]+",
    "cs-method": "[A-Z]{3,7}",
    "x-host-header": r"[\w.-]+\.[A-Za-z][\w-]*(?::[0-9]+)?",
    "cs-uri-stem": "/.*",
    "time-taken": r"[0-9]+\.[0-9]{3}",
    "cs(User-Agent)": r"(?!HTTP/|[\w-]+=|https?://|(?:text|image|application|font|audio|video)/).*(?:/|%20).*",
    "cs(Referer)": r"[a-z-]+://.*",
    "x-edge-response-result-type": "(?:Refresh)?Hit|Miss|Error|Redirect|[A-Za-z]+(?:Exceeded|Error)",
    "x-forwarded-for": r"[0-9.]{7,}(?:,.*)?|[0-9a-f]*:[0-9a-f:.]+(?:,.*)?",
    "sc-content-type": r"[a-z]+/[a-z0-9.+-]+(?:;.*)?",
}


def real_time_fields(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names for the columns of a real-time log. It has no header, and each site chooses its own fields."""
    names, left = [], list(_REAL_TIME)
    for column in zip(*rows, strict=False):
        values = [value for value in column if value != "-"]
        possible = (
            left[: left.index("cs-uri-stem") + 1] if "cs-uri-stem" in left else left
        )  # it is never left out
        matches = {name: sum(bool(re.fullmatch(_REAL_TIME[name], x)) for x in values) for name in possible}
        fits = (name for name in possible if 2 * matches[name] > len(values))
        names.append(name := next(fits, "unused"))
        left = left[left.index(name) + 1 :] if name in left else left
    return names


# CloudFront encodes these once more, on top of any encoding that the request had.
_URL = {f"%{ord(character):02X}": character for character in "<>\"#%{}|\\^~[]`'"}
_TEXT = {"%20": " ", "%2520": " "} | _URL  # the first that fits counts


def _decoded(fields: pl.DataFrame) -> pl.DataFrame:
    encodings = dict.fromkeys(("path", "query", "referrer"), _URL)
    encodings |= dict.fromkeys(("agent", "forwarded_for", "content_type"), _TEXT)
    for name in encodings.keys() & fields.columns:
        decoded = pl.col(name).str.replace_many(encodings[name], leftmost=True)
        fields = mend(fields, pl.col(name).str.contains("%", literal=True), **{name: decoded})
    return fields


CLOUDFRONT = Dialect(
    "w3c",
    "cs-uri-stem",
    (
        *("x-edge-location", "x-edge-result-type", "x-edge-request-id", "x-edge-response-result-type"),
        *("x-host-header", "DistributionId", "timestamp(ms) cs-uri-stem", "sc-content-len"),
        "cs-uri-stem cs(User-Agent)=^Mozilla/.\\.0%2",
    ),
    {"duration": "time-taken", "cache_status": "x-edge-result-type x-edge-response-result-type"},
    refine=_decoded,
)
