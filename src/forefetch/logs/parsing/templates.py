"""Apache LogFormat and nginx log_format strings, as a sequence of literal text and named fields."""

import re
from collections.abc import Callable
from typing import NamedTuple

from forefetch.errors import UsageError


class Field(NamedTuple):
    name: str  # as nginx would call it
    time_format: str | None = None


Template = list[str | Field]

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_STRINGS = rf"(?P<strings>(?:(?:{_STRING})\s*)+)"
_PASTED = [
    rf"(?:log_format\s+\S+\s+(?:escape=\w+\s+)?){_STRINGS};?",
    rf"(?i:LogFormat|(?:Custom|Global)Log\s+(?:{_STRING}|\S+))\s+(?P<strings>{_STRING})(?:\s+\S+)*",
    r"(?P<strings>(?:'(?:[^'\\]|\\.)*'\s*)+);?",
    r'(?P<strings>"(?:[^"\\]|\\.)* (?:[^"\\]|\\.)*")(?:\s+[\w-]+)?;?',
]
_COMMENT = re.compile(rf"({_STRING})|#[^\n]*")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_DIRECTIVE = re.compile(r"%[<>!,0-9]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_APACHE = {
    "a": "remote_addr",
    "h": "remote_host",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "query_string",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "D": "duration_us",
    "T": "duration",
    "v": "server_name",
    "V": "host",
}
_APACHE_WITH_ARGUMENT = {
    "T:ms": "duration_ms",
    "T:us": "duration_us",
    "t:sec": "msec",
    "t:msec": "msec",
    "t:usec": "msec",
    "a:c": "peer",
    "e:cache-status": "cache_status",
    "x:varnish:hitmiss": "cache_status",
    "x:varnish:handling": "cache_status",
}
_FRACTIONS = {"msec_frac": "%3f", "usec_frac": "%6f"}


def is_template(text: str) -> bool:
    return "$" in text or "%" in text


def parse_template(text: str) -> Template:
    """Read a format string, bare or with the directive and quotes around it in the server's file."""
    text = _unquoted(text)
    if _VARIABLE.search(text):
        parts = _split(text, _VARIABLE, lambda variable: [Field(variable[1] or variable[2])])
    else:
        parts = _joined_times(_split(text, _DIRECTIVE, _apache_field))
    return [part for part in parts if part != ""]


def _unquoted(text: str) -> str:
    text = re.sub(r"\\\r?\n", "", text).strip()
    if "\n" in text or text.startswith("log_format"):
        text = _COMMENT.sub(lambda match: match[1] or "", text).strip()
    if pasted := next((match for form in _PASTED if (match := re.fullmatch(form, text))), None):
        text = "".join(string[1:-1] for string in re.findall(_STRING, pasted["strings"]))
    elif re.match(r"log_format\s|LogFormat\s|CustomLog\s", text):
        raise UsageError("The format's quotes are missing or unbalanced; paste the whole directive, quoted.")
    return re.sub(r"""\\(["'\\t])""", lambda match: "\t" if match[1] == "t" else match[1], text)


def _split(text: str, marker: re.Pattern[str], parts_of: Callable[[re.Match[str]], Template]) -> Template:
    """The text with each match of `marker` replaced by its parts."""
    parts: Template = []
    position = 0
    for match in marker.finditer(text):
        parts += [text[position : match.start()], *parts_of(match)]
        position = match.end()
    return [*parts, text[position:]]


def _apache_field(directive: re.Match[str]) -> Template:
    argument, letter = directive.groups("")
    argument = re.sub("^(?:begin|end):?", "", argument) if letter == "t" else argument
    if letter == "%":
        return ["%"]
    if name := _APACHE_WITH_ARGUMENT.get(f"{letter}:{argument.lower()}"):
        return [Field(name)]
    if letter == "t" and argument:
        return [Field("time", _FRACTIONS.get(argument, argument))]
    if letter == "t":
        return ["[", Field("time_local"), "]"]
    if letter in "io":
        return [Field(("http_" if letter == "i" else "sent_http_") + argument.lower().replace("-", "_"))]
    return [Field(_APACHE.get(letter, "unused"))]


def _joined_times(parts: Template) -> Template:
    """Apache writes a time in pieces, as in %{%F %T}t.%{msec_frac}t; make them one field."""
    joined: Template = []
    for part in parts:
        match joined[-2:], part:
            case [Field(time_format=str(before)), str(between)], Field(time_format=str(after)):
                joined[-2:] = [Field("time", before + between + after)]
            case _:
                joined.append(part)
    return joined
