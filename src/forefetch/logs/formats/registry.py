"""Every format, each before those that would also fit its lines."""

from forefetch.errors import UsageError
from forefetch.logs.dialects.registry import DIALECTS
from forefetch.logs.formats import parquet
from forefetch.logs.formats.aws import ALB, ELB, S3
from forefetch.logs.formats.base import Format
from forefetch.logs.formats.bunny import BUNNY
from forefetch.logs.formats.clickstream import CLICKSTREAM
from forefetch.logs.formats.delimited import CSV
from forefetch.logs.formats.envoy import ENVOY
from forefetch.logs.formats.haproxy import HAPROXY
from forefetch.logs.formats.ingress_nginx import INGRESS_NGINX
from forefetch.logs.formats.json_lines import JSON_LINES, JsonFormat
from forefetch.logs.formats.lines import LineFormat
from forefetch.logs.formats.ncsa import NCSA, WITH_FIELDS_BEFORE_THE_TIME
from forefetch.logs.formats.nginx_proxy_manager import NGINX_PROXY_MANAGER
from forefetch.logs.formats.pairs import PAIRS
from forefetch.logs.formats.squid import SQUID
from forefetch.logs.formats.traefik import TRAEFIK
from forefetch.logs.formats.w3c import W3C
from forefetch.logs.parsing.templates import is_template

FORMATS: list[Format] = [
    *INGRESS_NGINX,
    TRAEFIK,
    *NCSA,
    *W3C,
    *(JsonFormat(dialect.name, dialect) for dialect in DIALECTS),
    *ENVOY,
    JSON_LINES,
    *PAIRS,
    BUNNY,
    CSV,
    *NGINX_PROXY_MANAGER,
    SQUID,
    HAPROXY,
    ALB,
    ELB,
    S3,
    WITH_FIELDS_BEFORE_THE_TIME,
    CLICKSTREAM,
]
NAMES = sorted({format.name for format in FORMATS} | {parquet.NAME})

_OTHER_NAMES = {"iis": "w3c", "cloudfront": "w3c", "jsonl": "json", "ndjson": "json", "tsv": "csv"}
_OTHER_NAMES |= {"clf": "common", "apache": "combined", "nginx": "combined", "istio": "envoy"}


def candidates(format: str | None) -> list[Format]:
    """The formats that a value of --format allows."""
    if format is None:
        return FORMATS
    if is_template(format):
        return [LineFormat("custom", format)]
    name = format.lower().replace("_", "-")
    name = _OTHER_NAMES.get(name, name)
    if name not in NAMES:
        raise UsageError(f"{format!r} is neither a format string nor one of {', '.join(NAMES)}.")
    return [known for known in FORMATS if known.name == name]
