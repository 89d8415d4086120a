"""The common log format and what Apache, nginx, Varnish and lighttpd add to it."""

import polars as pl

from forefetch.logs.formats.lines import LineFormat

_REQUEST = '$remote_user [$time_local] "$request" $status $body_bytes_sent'
_HEADERS = '"$http_referer" "$http_user_agent"'
COMBINED = f"$remote_addr $ident {_REQUEST} {_HEADERS}"

# Two quoted fields next would make it a combined line, which must not lose them.
_AFTER_COMMON = r'[^"].*|"[^"]*"(?: [^"].*)?'
_ADDRESS = r"[0-9]+\.[0-9]+\.[0-9]+\.[0-9]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*|unknown"
_ADDRESSES = rf"(?:{_ADDRESS})(?:, ?(?:{_ADDRESS}))*"
_HOST_NAME = r"[^ ]+\.[A-Za-z]+(?::[0-9]+)?"
_FORWARDED = {"xff": rf'"?(?:-|{_ADDRESSES})"?'}


class _PeerAndList:
    """Tells which of `A (B)` is the peer and which the forwarded-for list; servers write both orders."""

    def __init__(self) -> None:
        self._peer_first: bool | None = None

    def __call__(self, fields: pl.DataFrame) -> pl.DataFrame:
        if self._peer_first is None:
            first, second = (_signs_of_a_list(fields[name]) for name in ("forwarded_for", "client"))
            self._peer_first = None if first == second else first < second
        return fields.rename(
            {"client": "forwarded_for", "forwarded_for": "client"} if self._peer_first else {}
        )


def _signs_of_a_list(values: pl.Series) -> tuple[int, int, int]:
    """A list may be empty or long, is less often a private address, and takes more values than the peer."""
    private = values.str.contains(r"^(?:10|127|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.")
    return int(values.str.contains("^-$|,").sum()), -int(private.sum()), values.n_unique()


def _both(prefix: str, start: str, **shapes: str) -> list[LineFormat]:
    return [
        LineFormat(f"{prefix}combined", f"{start} {_REQUEST} {_HEADERS}", shapes),
        LineFormat(f"{prefix}common", f"{start} {_REQUEST}", shapes, extras=_AFTER_COMMON),
    ]


NCSA = [
    # lighttpd, and many an nginx, put the site where the unused identity was.
    LineFormat(
        "vhost-combined",
        f"$remote_addr $host {_REQUEST} {_HEADERS}",
        {"host": _HOST_NAME},
    ),
    LineFormat(
        "forwarded-combined",
        f"$xff ($remote_addr) $ident {_REQUEST} {_HEADERS}",
        dict.fromkeys(("xff", "remote_addr"), f"-|{_ADDRESSES}"),
        refine=_PeerAndList(),
    ),
    # A host name and one dash fewer, or one more, than the usual vhost format has.
    LineFormat(
        "vhost-combined",
        f"$host $dash$remote_addr $ident{_REQUEST} {_HEADERS}",
        {
            "host": _HOST_NAME,
            "dash": "(?:- )?",
            "remote_addr": _ADDRESSES,
            "ident": "(?:- )?",
            "remote_user": "[^ ]+",
        },
    ),
    # A forwarded-for list in place of the identity or the user.
    LineFormat(
        "forwarded-combined",
        f"$remote_addr $before$xff$after {_REQUEST.removeprefix('$remote_user ')} {_HEADERS}",
        {"before": r'(?:- )?["\[]?', "xff": _ADDRESSES, "after": r'["\]]?(?: [^ \[][^ ]*)?'},
    ),
    *_both("", "$remote_addr $ident"),
    *_both("forwarded-", "$xff $remote_addr $ident", **_FORWARDED),
    *_both("vhost-", "$host $remote_addr $ident"),
    # Fastly's first version of the format quotes nothing but its dashes.
    LineFormat(
        "fastly",
        '$remote_addr "$ident" "$remote_user" $time_local $method $url $status',
        {"time_local": r"[A-Z][a-z]{2}, [0-9]+ [A-Z][a-z]{2} [0-9]{4} [0-9:]+ GMT"},
    ),
]


def _leading_fields_as_extras(fields: pl.DataFrame) -> pl.DataFrame:
    """Their look must tell what they are. A word between a dash and the time is the user, as usual."""
    leading = pl.col("field_captures")
    extras = pl.concat_str(leading.str.replace_all(r"[\[\]()]", '"'), "extras", ignore_nulls=True)
    user = leading.str.extract(r"(?:^| )- ([^ \[\"]+) $")
    return fields.with_columns(extras=extras, user=user).drop("field_captures")


WITH_FIELDS_BEFORE_THE_TIME = LineFormat(
    "combined",
    f"$remote_addr $captures{_REQUEST.removeprefix('$remote_user ')} {_HEADERS}",
    {"remote_addr": rf"\[?(?:{_ADDRESS})\]?", "captures": "(?:[^ ]+ ){0,12}?"},
    refine=_leading_fields_as_extras,
)
