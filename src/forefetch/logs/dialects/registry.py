"""Every dialect."""

from forefetch.logs.dialects.akamai import AKAMAI
from forefetch.logs.dialects.azure import AZURE
from forefetch.logs.dialects.caddy import CADDY
from forefetch.logs.dialects.cloudflare import CLOUDFLARE
from forefetch.logs.dialects.cloudfront import CLOUDFRONT
from forefetch.logs.dialects.fastly import FASTLY, FASTLY_TO_DATADOG
from forefetch.logs.dialects.google_cloud import GOOGLE_CLOUD
from forefetch.logs.dialects.heroku import HEROKU
from forefetch.logs.dialects.netlify import NETLIFY
from forefetch.logs.dialects.proxies import ENVOY, TRAEFIK
from forefetch.logs.dialects.vercel import VERCEL

DIALECTS = [
    TRAEFIK,
    CLOUDFRONT,
    CLOUDFLARE,
    ENVOY,
    VERCEL,
    NETLIFY,
    FASTLY,
    FASTLY_TO_DATADOG,
    AKAMAI,
    AZURE,
    GOOGLE_CLOUD,
    HEROKU,
    CADDY,
]
