"""Which of a log's named fields is the time, the URL and so on: by name, by vendor and by example.

One table of names serves nginx variables, W3C fields, JSON keys and column headings.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from forefetch.errors import NotALogError
from forefetch.logs.dialects.base import Dialect
from forefetch.logs.dialects.registry import DIALECTS
from forefetch.logs.parsing.frames import NUMBER, unless_empty
from forefetch.logs.table import SCHEMA

# Each role's names, the most telling first. Case and punctuation do not count.
_NAMES = {
    "time": """msec time_iso8601 timestamp_ms timestamp time_local local_time datetime request_datetime
        time_stamp_utc ts start_time time_start event_time time_utc time_generated time_generated_utc epoch
        unix_time created_at time logged_at""",
    "date": "date date_local local_date day",
    "client": """client client_ip remote_addr remote_ip c_ip client_address client_addr client_ip_address
        remote_address ip ip_address ip_addr source_ip src_ip source_address remote_host client_host
        remote visitor visitor_id session_id session user_id""",
    "request": "request request_line req",
    "method": "method request_method http_method cs_method verb",
    "host": """http_host x_host_header cs_host request_host req_headers_host request_headers_host
        original_host authority vhost virtual_host domain url_domain
        host hostname server_name site""",
    "url": """request_uri url url_original url_full request_url cs_uri page_url x_envoy_origin_path
        path_and_query""",
    "path": """uri path request_path url_path uri_path cs_uri_stem uri_stem document_uri page resource
        endpoint""",
    "query": "query_string args query url_query uri_query request_query cs_uri_query",
    "status": """status status_code sc_status http_status http_status_code response_status response_code
        response_status_code elb_status_code response code""",
    "bytes": """bytes body_bytes_sent response_body_bytes response_body_size bytes_sent sent_bytes sc_bytes
        response_size response_bytes bytes_written size size_bytes body_bytes body_size response_length
        content_length length""",
    "referrer": "referrer referer http_referer http_referrer cs_referer cs_referrer request_referer",
    "agent": "user_agent http_user_agent cs_user_agent user_agent_original request_user_agent agent ua",
    "duration": "duration request_time duration_s duration_seconds rt reqtime",
    "duration_ms": "duration_ms request_time_ms response_time_ms latency_ms elapsed_ms time_taken_ms",
    "duration_us": "duration_us request_time_us reqtime_microsec",
    "duration_ns": "duration_ns event_duration",
    "time_taken": "time_taken response_time latency",
    "content_type": """sent_http_content_type sc_content_type response_content_type resp_headers_content_type
        response_headers_content_type upstream_http_content_type content_type mime_type""",
    "cache_status": """cache_status upstream_cache_status x_edge_result_type sent_http_x_cache x_cache
        sent_http_cache_status cache cache_hit is_cache_hit from_cache cached""",
    "forwarded_for": """forwarded_for http_x_forwarded_for x_forwarded_for cs_x_forwarded_for xff
        proxy_add_x_forwarded_for http_cf_connecting_ip cf_connecting_ip http_true_client_ip true_client_ip
        http_x_real_ip x_real_ip request_x_forwarded_for""",
    "purpose": """purpose sec_purpose http_sec_purpose cs_sec_purpose http_purpose cs_purpose http_x_purpose
        x_purpose http_x_moz x_moz""",
    "tags": "speculation_tags sec_speculation_tags http_sec_speculation_tags cs_sec_speculation_tags",
    "user": "remote_user cs_username auth_user authenticated_user client_username username user",
}
ROLES = tuple(_NAMES)
TARGET_ROLES = frozenset({"request", "url", "path"})
TIME_ROLES = frozenset({"time", "date"})
METHOD = "(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT)"
ROUTE_TEMPLATE = r"^[^?]*/(?:\[[\w.\[\]]+\]|:[A-Za-z]\w*|\{\w+\}|<[\w:]+>)(?:/|$)"  # as in /users/:id

# Nested under these, `status` or `host` is not the visitor's.
_FOREIGN_PARENTS = {"upstream", "backend", "origin", "geo", "geoip", "tls", "log", "kubernetes", "error"}
_FOREIGN_PARENTS |= {"destination"}

Roles = dict[str, list[str]]  # role -> the log's fields for it, the best first
EXAMPLE_ROWS = 20

Examples = Mapping[str, Sequence[str]]  # a few values of each field, by its dotted name

# Values that show a field's role, whatever it is called.
_LOOKS = {
    "method": re.compile(f"{METHOD}$", re.IGNORECASE),
    "agent": re.compile(r"Mozilla/\d"),
}
_ADDRESS = re.compile(r"[0-9.]+$|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*$")


def plain(name: str) -> str:
    """The name without case, punctuation, or the type that Azure's tables put after it, as in clientIP_s."""
    return re.sub(r"[\W_]", "", re.sub("(?<=[a-z])([A-Z][A-Za-z]*)_[sdtbg]$", r"\1", name).lower())


_RANKED = {
    plain(name): (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())
}


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[int, int, str] | None:
    """How deep the telling part of a dotted name starts, its rank, and its role."""
    parts = [plain(part) for part in name.split(".")]
    if parts[-2:-1] == ["host"]:  # log shippers describe the machine under host.name and host.ip
        return None
    for depth in range(len(parts)):
        if known := _RANKED.get("".join(parts[depth:])):
            of_request = known[0] in ("bytes", "content_type") and {"req", "request"} & {*parts[:depth]}
            return None if of_request else (depth, known[1], known[0])
        if parts[depth] in _FOREIGN_PARENTS:
            break
    return None


def role_of(name: str) -> str | None:
    meaning = _meaning(name)
    return meaning[2] if meaning else None


def find_roles(names: Iterable[str], chosen: Mapping[str, str], has_client: bool = False) -> Roles:
    """The fields that play each role; `chosen` maps roles to the fields that the user named for them."""
    names = list(dict.fromkeys(names))
    roles: Roles = {}
    taken = set(map(plain, chosen.values()))
    for meaning, name in sorted((meaning, name) for name in names if (meaning := _meaning(name))):
        if plain(name) not in taken:
            roles.setdefault(meaning[2], []).append(name)
    if SCHEMA.keys() <= set(names):  # anywhere but in our own table, `tags` are a log shipper's
        roles["tags"] = ["tags"]
    for role, wanted in chosen.items():
        roles[role] = (
            [wanted] if wanted in names else [name for name in names if plain(name) == plain(wanted)]
        )
    # Beside the request line, `url` is usually nginx's $uri: rewritten, and without its query.
    if "request" in roles and roles.get("url") == ["url"] and "url" not in chosen:
        roles["path"] = roles.pop("url") + roles.get("path", [])
    # Tables made from the common format call the client `host`, as that format does.
    if not (has_client or {"client", "forwarded_for"} & roles.keys() or "host" in chosen):
        roles["client"] = [name for name in roles.get("host", []) if plain(name) in ("host", "hostname")]
        roles["host"] = [name for name in roles.get("host", []) if name not in roles["client"]]
    return {role: fields for role, fields in roles.items() if fields}


def lacking(roles: Roles, chosen: Mapping[str, str]) -> list[str]:
    """The roles without which these fields are not a log of requests."""
    needed = {"url": TARGET_ROLES, "time": TIME_ROLES} | {role: frozenset({role}) for role in chosen}
    return [role for role, any_of in needed.items() if not any_of & roles.keys()]


def role_columns(roles: Roles, columns: Mapping[str, pl.Expr]) -> list[pl.Expr]:
    """A column for each role: the first of its fields that has a value."""
    return [
        pl.coalesce(unless_empty(columns[name]) for name in names).alias(role)
        if len(names) > 1
        else columns[names[0]].alias(role)
        for role, names in roles.items()
    ]


def missing_fields(file: str, names: list[str], chosen: Mapping[str, str]) -> NotALogError:
    role = lacking(find_roles(names, chosen), chosen)[0]
    problem = f"no field {chosen[role]!r}" if role in chosen else f"no field that looks like the {role}"
    listed = ", ".join(names[:30])[:600]
    return NotALogError(f"{file} has {problem}; name one with --field {role}=NAME (it has: {listed}).")


class FieldMap:
    """Which field of a log plays each role, such as URL or time. `chosen` are those that the user named."""

    def __init__(self, examples: Examples, chosen: Mapping[str, str]) -> None:
        examples = {name: [x for x in values if x not in ("", "-")] for name, values in examples.items()}
        self.dialect = next((one for one in DIALECTS if _speaks(examples, one)), None)
        self.roles = _roles(examples, chosen, self.dialect or Dialect("", ""))
        self.usable = not lacking(self.roles, chosen)

    @property
    def names(self) -> list[str]:
        """The fields that have a role."""
        return list(dict.fromkeys(name for names in self.roles.values() for name in names))

    def select(self, rows: pl.DataFrame, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """`number` and a column for each role, given an expression for each of `names`."""
        return rows.select(NUMBER, *role_columns(self.roles, columns))

    def refined(self, fields: pl.DataFrame) -> pl.DataFrame:
        """The selected fields as the vendor means them."""
        return self.dialect.refine(fields) if self.dialect and self.dialect.refine else fields


def _roles(examples: Examples, chosen: Mapping[str, str], dialect: Dialect) -> Roles:
    declared = {role: _named(examples, names.split()) for role, names in dialect.fields.items()}
    declared = {role: names for role, names in declared.items() if names and role not in chosen}
    taken = {*_named(examples, dialect.unused), *(name for names in declared.values() for name in names)}
    taken -= {*_named(examples, chosen.values())}
    free = [name for name in examples if name not in taken]
    roles = find_roles(free, chosen, has_client=bool({"client", "forwarded_for"} & declared.keys()))
    roles = _without_templates(roles | declared, examples, chosen)
    if "client" not in roles and "host" not in chosen:  # as in LTSV, beside a forwarded-for field
        addresses = [name for name in roles.get("host", []) if _all_match(_ADDRESS, examples[name])]
        roles |= {"client": addresses, "host": [x for x in roles.get("host", []) if x not in addresses]}
    spare = [name for name in free if not any(name in names for names in roles.values())]
    has_method = any(re.match(METHOD, line) for name in roles.get("request", []) for line in examples[name])
    for role, look in _LOOKS.items():
        if role not in roles and not (role == "method" and has_method):
            roles[role] = [name for name in spare if _most_match(look, examples[name])][:1]
    return {role: names for role, names in roles.items() if names}


def _without_templates(roles: Roles, examples: Examples, chosen: Mapping[str, str]) -> Roles:
    """Leave out fields that hold routes such as /users/:id, if another holds the URL."""
    targets = [name for role in TARGET_ROLES & roles.keys() for name in roles[role]]
    routes = {name for name in targets if any(re.search(ROUTE_TEMPLATE, x) for x in examples[name])}
    if TARGET_ROLES & chosen.keys() or not any(examples[name] for name in targets if name not in routes):
        return roles
    return {role: [name for name in names if name not in routes] for role, names in roles.items()}


def _all_match(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return bool(values) and all(map(pattern.match, values))


def _most_match(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.match(value)) for value in values) > len(values)


def _speaks(examples: Examples, dialect: Dialect) -> bool:
    def has(wanted: str) -> bool:
        """`wanted` is a name, or a name and a pattern for one of its values, as name=pattern."""
        name, _, pattern = wanted.partition("=")
        found = _named(examples, [name])
        return any(not pattern or any(re.search(pattern, x) for x in examples[one]) for one in found)

    return any(all(map(has, signature.split())) for signature in dialect.signatures or [dialect.marker])


def _named(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """For each wanted name, the least deeply nested field that ends with it."""
    depths = _endings(tuple(names))
    return [depths[key] for key in map(plain, wanted) if key in depths]


@lru_cache(maxsize=16)
def _endings(names: tuple[str, ...]) -> dict[str, str]:
    endings: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name.count(".")):
        parts = name.split(".")
        for depth in range(len(parts)):
            endings.setdefault(plain("".join(parts[depth:])), name)
    return endings
