"""A line of our access log: the combined format with labelled fields, which is read with no option."""

import re
from functools import lru_cache

from forefetch.http.browsers import TAGS_FIELD
from forefetch.http.messages import Request, http_date
from forefetch.http.sharing import purpose_of

_LINE = b'%b - - [%b] "%b %b HTTP/1.%d" %d %b "%b" "%b" purpose="%b" rt=%.3f %b type="%b" host="%b"%b\n'
_UNSAFE = re.compile(rb"[^ !#-\[\]-~]")
_SAFE = _UNSAFE.sub(b"", bytes(range(256)))


def log_line(
    request: Request,
    client: bytes,
    began: float,
    seconds: float,
    status: int,
    size: bytes,
    content_type: bytes,
    labelled: bytes,
    legacy: bool = False,
) -> bytes:
    """`client`, `size` and `labelled`, which is one more field with its label, must be `escaped` already."""
    fields = request.fields
    return _LINE % (
        client or b"-",
        _log_time(int(began)),
        escaped(request.method),
        escaped(request.target),
        not legacy,
        status,
        size or b"-",
        escaped(fields.get(b"referer")),
        escaped(fields.get(b"user-agent")),
        escaped(purpose_of(request)),
        seconds,
        labelled,
        escaped(content_type),
        escaped(request.host),
        b' speculation_tags="%b"' % escaped(fields[TAGS_FIELD]) if TAGS_FIELD in fields else b"",
    )


def escaped(value: bytes | None) -> bytes:
    """As nginx does it, so that a request cannot forge a field or a line."""
    if not value:
        return b"-"
    if not value.translate(None, _SAFE):  # far quicker than the pattern
        return value
    return _UNSAFE.sub(lambda found: b"\\x%02X" % found[0][0], value)


@lru_cache(maxsize=8)
def _log_time(second: int) -> bytes:
    _, day, month, year, time, _ = http_date(second).split()  # unlike strftime, the same in every locale
    return b"%b/%b/%b:%b +0000" % (day, month, year, time)
