"""The request logs of Google Cloud's load balancers, Cloud CDN and Cloud Run."""

import polars as pl

from forefetch.logs.dialects.base import Dialect

# The first that is true holds. A flag that is false is left out.
_STATUS_BY_FLAG = {"validated": "REVALIDATED", "hit": "HIT", "looked_up": "MISS"}


def _with_cache_status(fields: pl.DataFrame) -> pl.DataFrame:
    by_flag = [
        pl.when(pl.col(flag).str.to_lowercase() == "true").then(pl.lit(status))
        for flag, status in _STATUS_BY_FLAG.items()
        if flag in fields
    ]
    return fields.with_columns(cache_status=pl.coalesce("^cache_status$", *by_flag)) if by_flag else fields


GOOGLE_CLOUD = Dialect(
    "json",
    "httpRequest",
    ("httpRequest.requestUrl",),
    {"validated": "cacheValidatedWithOriginServer", "hit": "cacheHit", "looked_up": "cacheLookup"},
    refine=_with_cache_status,
)
