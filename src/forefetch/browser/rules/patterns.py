"""URLs and routes as URL patterns for browsers, and as regular expressions for servers."""

import re
from collections.abc import Sequence

from forefetch.browser.published import CLICK_IDS
from forefetch.traffic.routes.patterns import Part, Route, Slot
from forefetch.traffic.safety.exclusions import Exclusion

# The object form: in a pattern given as one string, even an escaped colon ends a protocol.
UrlPattern = dict[str, str]

_SYNTAX = re.compile(r"[\\:*?+(){}]")
# A link that a script gives a tracking parameter must still match, or the browser drops its prefetch.
_CAMPAIGN = rf"(?:utm_\w+|{'|'.join(CLICK_IDS)})=[^&]*"
_ONLY_CAMPAIGN, _THEN_CAMPAIGN = f"((?:(?:^|&){_CAMPAIGN})*)", f"((?:&{_CAMPAIGN})*)"
# A pathname that does not open with a slash is put under the rule file's folder. This one matches no text.
_FROM_THE_ROOT = "{/((?!))}?"


def url_pattern(url: str) -> UrlPattern:
    """A pattern for this URL alone, with or without campaign parameters."""
    path, _, query = url.partition("?")
    return {"pathname": _literal(path), "search": _with_campaign(_literal(query))}


def route_pattern(route: Route) -> UrlPattern:
    query = _pattern_of(route.query).removeprefix(_literal("?"))
    return {"pathname": _pattern_of(route.path), "search": _with_campaign(query)}


def exclusion_pattern(exclusion: Exclusion) -> UrlPattern:
    path, query = ("*" if part is None else f"((?:{part}))" for part in (exclusion.path, exclusion.query))
    return {"pathname": _FROM_THE_ROOT + path, "search": query}


def url_regex(url: str) -> str:
    """A regular expression for this URL alone, made of characters that no config syntax reads."""
    return f"^{_in_hex(url)}$"


def route_regex(route: Route) -> str:
    """A regular expression for a route's pages. Any client's URL is tried on it, so it backtracks little."""
    return "^" + "".join(_in_hex(part.lead + part.text) + _plain_slot(part) for part in route.parts) + "$"


def _plain_slot(part: Part) -> str:
    if part.slot in (Slot.NONE, Slot.NUMBER):
        return "[0-9]+" if part.slot else ""
    return "[^&]*" if part.in_query else "[^/?]+"


def _pattern_of(parts: Sequence[Part]) -> str:
    return "".join(_literal(p.lead) + (f"((?:{p.regex}))" if p.slot else _literal(p.text)) for p in parts)


def _with_campaign(query: str) -> str:
    return query + _THEN_CAMPAIGN if query else _ONLY_CAMPAIGN


def _literal(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", text)


def _in_hex(text: str) -> str:
    return re.sub(r"[^\w/=-]", lambda found: f"\\x{ord(found[0]):02x}", text, flags=re.ASCII)
