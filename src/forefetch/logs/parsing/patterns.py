"""Turning a log format template into regular expressions.

The usual pattern leaves one choice at each byte, which lets Polars match it in a single pass, several
times faster than otherwise. The few lines that it refuses get the lenient one.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from forefetch.logs.parsing.field_names import Roles, find_roles, role_of
from forefetch.logs.parsing.templates import Field, Template

_ESCAPED_TEXT = r'(?:[^"\\]|\\.)*'
_USUAL_REQUEST = r'(?<request_method>[A-Z]+) (?<request_url>[^ "\\]+)(?: HTTP/[0-9.]+)?'
_WORDS = r"(?:[^ ]+|[^ -][^ ]*(?: [^ -][^ ]*){1,3})"
_NUMBERS = {"status": "[0-9]+|-[0-9]*", "bytes": "[+]?[0-9]+|-"}
_SHAPES = {
    "time_local": "[0-9]+[/-][A-Za-z0-9]+[/-][0-9:.TZ+-]+(?: [0-9:.+-]+)?",
    "time_iso8601": "[0-9-]+T[0-9:.]+(?:Z|[+-][0-9:]+)",
    "msec": r"[0-9]+(?:\.[0-9]+)?",
    "is_args": r"\??",
}
_FIRST_CHARACTERS = {"url": "/", "path": "/", "query": "?"}
_FREE_TEXT = {"agent", "request", "content_type"}


@dataclass(frozen=True)
class Patterns:
    usual: str
    lenient: str
    roles: Roles  # role -> group names


def patterns(
    template: Template, shapes: Mapping[str, str], extras: str, chosen: Mapping[str, str]
) -> Patterns:
    """`shapes` overrides the pattern of a field, and `extras` matches what may follow the last one."""
    names = [part.name for part in template if isinstance(part, Field)]
    roles = find_roles(names, chosen, has_client=True)  # in a template, $host is the site
    used = {name for found in roles.values() for name in found} | {"captures"}

    def whole(lenient: bool) -> str:
        pieces, unseen = [], set(used)
        for position, part in enumerate(template):
            if isinstance(part, str):
                pieces.append(_literal(part, lenient, last=position == len(template) - 1))
                continue
            shape = shapes.get(part.name) or _shape(
                part, template[position + 1 :], lenient, part.name in used
            )
            if roles.get("request") == [part.name] and part.name in unseen and not lenient:
                pieces.append(_USUAL_REQUEST)
            else:
                pieces.append(f"(?<{_group(part.name)}>{shape})" if part.name in unseen else f"(?:{shape})")
            unseen.discard(part.name)
        start = r"^\s*" if lenient else "^"
        # Where a server leaves quotes unescaped, only their balance shows where a field ends.
        rest = f'(?:[^"]|"{_ESCAPED_TEXT}")*' if lenient and extras == ".+" else extras
        gap = r"[ \t]" if lenient else " "
        return f"{start}{''.join(pieces)}(?:{gap}(?<extras>{rest})?)?$"

    return Patterns(whole(False), whole(True), {role: [*map(_group, found)] for role, found in roles.items()})


def _group(name: str) -> str:
    return "field_" + re.sub("[^A-Za-z0-9]", "_", name)


def _escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$#&~-]", r"\\\g<0>", text)


def _literal(text: str, lenient: bool, last: bool) -> str:
    if lenient and last and text == '"':  # a field cut at a length limit loses its closing quote
        return '(?:"|$)'
    return re.sub(" +", " +", _escaped(text))


def _shape(field: Field, following: Template, lenient: bool, used: bool) -> str:
    role, stops = role_of(field.name), _stops(following)
    if field.time_format:
        return f"[^ ]+(?: +[^ ]+){{{len(field.time_format.split()) - 1}}}"
    if lenient and field.name == "time_local" and stops == "]":
        return r"[^\]]*[0-9]:[0-9][^\]]*"
    if shape := _SHAPES.get(field.name) or _NUMBERS.get(role or ""):
        return shape
    if stops == '"':
        return f"{_ESCAPED_TEXT}|.*?" if lenient else r'[^"\\]*' if used else _ESCAPED_TEXT
    if lenient and role in _FREE_TEXT:
        return ".*?" if following else ".*"
    if stops not in ("", " "):
        return f"[^{_escaped(stops)}]*"
    if not following and role in _FREE_TEXT:
        return ".*"
    if lenient and field.name == "remote_user":
        return _WORDS
    if (
        role in ("client", "forwarded_for")
        or field.name.startswith("upstream_")
        or (lenient and role == "tags")
    ):
        return "[^ ,]+(?:(?:, ?| : )[^ ,]+)*|" if lenient else "[^ ,]+(?:, ?[^ ,]+)*"
    return "[^ ]*" if lenient else r"[^ \\]+" if used else "[^ ]+"


def _stops(following: Template) -> str:
    """The characters that can end a field: the next literal's first, or the next field's."""
    stops = ""
    for part in following:
        if isinstance(part, str):
            return stops + part[0]
        stops += "?" if part.name == "is_args" else _FIRST_CHARACTERS.get(role_of(part.name) or "", "")
    return stops and stops + " "
