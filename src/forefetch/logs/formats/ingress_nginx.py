"""The default `log-format-upstream` of Kubernetes' ingress-nginx, today's and that of its first years."""

from forefetch.logs.formats.lines import LineFormat
from forefetch.logs.formats.ncsa import COMBINED

_UPSTREAM = f"{COMBINED} $request_length $request_time [$proxy_upstream_name]"

INGRESS_NGINX = [
    LineFormat("ingress-nginx", _UPSTREAM, extras=None),
    LineFormat("ingress-nginx", _UPSTREAM.replace("$ident", "- [$xff] -"), extras=None),
]
