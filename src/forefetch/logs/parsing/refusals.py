"""Saying in one sentence why a file gave no requests."""

import re
from collections.abc import Mapping

from forefetch.errors import ForefetchError
from forefetch.logs.parsing.field_names import find_roles, lacking

_NOT_TEXT = {
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\x00){8}|(?:\x00[ -~]){8}": "is in UTF-16 or UTF-32; save it as UTF-8",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"(?s:.{257})ustar[\x00 ]": "is a tar archive; unpack it first",
    rb"\x1f\x8b": "is compressed twice; decompress it once",
}


class NotALogError(ForefetchError):
    """The file is not an access log. In a folder of logs, that is no reason to stop."""


class EmptyLogError(NotALogError):
    """The file holds no requests, like a log that has just been rotated."""


class DamagedLogError(ForefetchError):
    """The file cannot be read, or not to its end. An update goes on with the other files."""


def check_container(file: str, start: bytes) -> None:
    for signature, complaint in _NOT_TEXT.items():
        if re.match(signature, start):
            raise DamagedLogError(f"{file} {complaint}.")


def is_binary(start: bytes) -> bool:
    start = start[:4096]
    return 20 * len(re.findall(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", start)) > len(start)


def missing_fields(file: str, names: list[str], chosen: Mapping[str, str]) -> NotALogError:
    role = lacking(find_roles(names, chosen), chosen)[0]
    problem = f"no field {chosen[role]!r}" if role in chosen else f"no field that looks like the {role}"
    listed = ", ".join(names[:30])[:600]
    return NotALogError(f"{file} has {problem}; name one with --field {role}=NAME (it has: {listed}).")
