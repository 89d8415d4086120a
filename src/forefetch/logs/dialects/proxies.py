"""The JSON logs of Envoy and Traefik."""

from forefetch.logs.dialects.base import Dialect

ENVOY = Dialect(
    "envoy", "response_flags", fields={"duration_ms": "duration", "client": "downstream_remote_address"}
)
TRAEFIK = Dialect(
    "traefik",
    "DownstreamStatus",
    fields={
        "time": "StartUTC",
        "client": "ClientHost",
        "url": "RequestPath",
        "status": "DownstreamStatus",
        "bytes": "DownstreamContentSize",
        "duration_ns": "Duration",
        "content_type": "downstream_Content-Type",
        "forwarded_for": "request_X-Forwarded-For",
        "purpose": "request_Sec-Purpose",
        "tags": "request_Sec-Speculation-Tags",
    },
)
