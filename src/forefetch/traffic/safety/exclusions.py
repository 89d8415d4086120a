"""What browsers must leave alone inside the approved routes, as patterns that reveal no private name."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from forefetch.traffic.routes.patterns import Part, Parts, escaped
from forefetch.traffic.routes.tree import some_of
from forefetch.traffic.safety.privacy import PrivatePaths
from forefetch.traffic.safety.reserved import reserved_patterns
from forefetch.traffic.safety.route_rules import UNPROVEN, RouteTable
from forefetch.traffic.safety.settings import Reason, SafetyRules, as_regex
from forefetch.traffic.safety.url_rules import Verdicts

MOST_LEARNED = 200
_MOST_EXAMINED = 2000
# Fetching these changes nothing and shows nothing private; no page links to an unlisted one.
_HARMLESS = (*UNPROVEN, Reason.NONE, Reason.UNLISTED, Reason.MALFORMED, Reason.OTHER_HOST)
_ONLY_WASTEFUL = (Reason.FAILS, Reason.NEVER_SUCCEEDED, Reason.TOO_LARGE, Reason.NOT_A_PAGE, Reason.DOWNLOAD)
_UNJUDGED = (Reason.NONE, *UNPROVEN)
_REGEX_TOKEN = re.compile(
    r"\\[pPxu]\{[^}]*\}|\\.|\[(?:\\.|[^\]])+\]|\{[0-9,]*\}|\(\?(?:P?<\w+>|[\w-]*[:)])|\w+|."
)


class Exclusion(NamedTuple):
    """Regular expressions for a whole path, and for a whole query without its `?`. None takes any."""

    path: str | None
    query: str | None = None

    def matches(self, url: str) -> bool:
        path, _, query = url.partition("?")
        return (self.path is None or bool(re.fullmatch(self.path, path))) and (
            self.query is None or bool(re.fullmatch(self.query, query))
        )


def exclusions_of(
    table: RouteTable, routes: Verdicts, members: Verdicts, privacy: PrivatePaths, rules: SafetyRules
) -> list[Exclusion]:
    """Given the `Reason` against each route and against each of its members."""
    approved = [table.parts[route] for route in np.flatnonzero(routes == 0)]
    found = [Exclusion(*patterns) for patterns in reserved_patterns(approved)]
    found += [one for pattern in rules.deny for one in _denied(pattern)]
    limit = len(found) + MOST_LEARNED
    examples = table.examples.filter(routes == 0).to_list()
    for row, url, route, wide, depth in _unsafe_members(table, routes, members, privacy).iter_rows():
        if len(found) >= limit:
            break
        if any(exclusion.matches(url) for exclusion in reversed(found)):  # the latest are the shortest
            continue
        own, public = table.member_parts(row), table.parts[wide]
        if depth:
            found.append(Exclusion(_regex(own[:depth], public) + r"(?:[\/.].*)?"))
            continue
        whole_route = _exclusion(table.parts[route], public) if routes[route] not in _UNJUDGED else None
        fits = whole_route and not any(map(whole_route.matches, examples))
        found.append(whole_route if whole_route and fits else _exclusion(own, public))
    return list(dict.fromkeys(found))


def _denied(pattern: str) -> list[Exclusion]:
    """A deny pattern with most letters of its words masked. It matches all that the pattern does."""
    tokens = _REGEX_TOKEN.findall(as_regex(pattern))
    masked = "(?:" + "".join(map(_masked_token, tokens)) + ")"
    try:
        re.compile(masked)
    except re.error:  # the URLs that the log showed are still excluded one by one
        return []
    path, mark, query = masked[3:-1].partition(r"\?")
    halves = Exclusion(f"(?i:.*(?:{path}))", f"(?i:(?:{query}).*)")
    in_query = masked.replace(r"[\?\&]", "(?:^|&)").replace(r"[\&\?]", "(?:^|&)")
    found = [Exclusion(f"(?i:.*{masked}.*)")]
    found += [] if pattern.startswith("^") else [Exclusion(None, f"(?i:.*{in_query}.*)")]
    return [*found, halves] if mark and "(" not in path[1:] and "|" not in tokens else found


def _masked_token(token: str) -> str:
    if token.startswith("("):
        return "" if token.endswith(")") else "(?:"
    if token.startswith("["):  # JavaScript wants the punctuation in a class escaped
        inner = re.sub(
            r"\\.|\w-\w|(?<!^)\^|[^\w^]",
            lambda m: "\\" + m[0] if len(m[0]) == 1 and m[0] in "/-()[]{}|&?!#%,:;<=>@`~$*+.^" else m[0],
            token[1:-1],
        )
        return f"[{inner}]" if inner.isascii() else "(?:.{1,12})"
    if re.fullmatch(r"\w+", token):
        shown = {0, len(token) - 1} if len(token) < 6 else {0, len(token) // 2, len(token) - 1}
        return "".join(
            "(?:.{1,12})" if not c.isascii() else c if at in shown or c.isdigit() else "."
            for at, c in enumerate(token)
        )
    if token.startswith("\\") and len(token) == 2 and not token[1].isalnum():
        return escaped(token[1])
    if len(token) > 2 and token.startswith("\\"):
        return "(?:.{1,12})"
    return {"/": r"\/", " ": "(?:%20|\\+)", r"\A": "^", r"\z": "$"}.get(
        token, token if token.isascii() else "(?:.{1,12})"
    )


def _unsafe_members(
    table: RouteTable, routes: Verdicts, members: Verdicts, privacy: PrivatePaths
) -> pl.DataFrame:
    """The excluded URLs that fit an approved route, the most pressing first.

    Gives each `row` and `url` with its own `route`, that `wide` route, and the `depth` of its private path.
    """
    verdict, route = pl.col("verdict"), pl.col("route")
    rows = table.members.with_columns(verdict=members).with_row_index("row").filter(route >= 0)
    only_moved = (verdict == int(Reason.REDIRECTS)) & (pl.col("refusals") == 0)
    closed = ~np.isin(routes[rows["route"].to_numpy()], _UNJUDGED)
    rows = rows.filter(~verdict.is_in(list(map(int, _HARMLESS))) | pl.lit(pl.Series(closed)), ~only_moved)
    wide = table.tree.match(some_of(table.cut, rows["row"].to_numpy()), among=routes == 0)
    rows = rows.with_columns(wide=wide).filter(pl.col("wide") >= 0)
    rows = rows.sort(
        verdict.is_in(list(map(int, _ONLY_WASTEFUL))), -pl.col("successes") - pl.col("refusals"), "url"
    )
    rows = rows.head(_MOST_EXAMINED)
    return rows.select("row", "url", "route", "wide", depth=privacy.depths(rows["url"]))


def _exclusion(parts: Parts, public: Parts) -> Exclusion:
    length = sum(not part.in_query for part in parts)
    query = _regex(parts[length:], public[length:])
    return Exclusion(_regex(parts[:length], public), query.removeprefix(r"\?"))


def _regex(parts: Parts, public: Parts) -> str:
    """A pattern for the parts that names only the text which the approved route `public` names too."""
    return "".join(
        escaped(part.lead) + (part.regex if part.slot or not wide.slot else _masked(part))
        for part, wide in zip(parts, public, strict=False)
    )


def _masked(part: Part) -> str:
    """A pattern for the value that gives away its length and at most a quarter of it, or 3 characters."""
    text = part.text
    if text.isdecimal():
        return "[0-9]" + text[1:]
    shown = [0, len(text) - 1, len(text) // 2][: max(len(text) // 4, 1)]
    dotted = "".join(
        escaped(c) if at in shown and c.isascii() and c.isprintable() else "\0" for at, c in enumerate(text)
    )
    other = "[^&]" if part.in_query else r"[^\/]"
    return re.sub("\0+", lambda run: f"{other}{{{len(run[0])}}}", dotted)
