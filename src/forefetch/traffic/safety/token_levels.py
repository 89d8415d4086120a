"""Telling a random id, which a cache may copy into another URL, from a token or a signature."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.safety.settings import Reason, SafetyRules
from forefetch.traffic.safety.url_rules import url_verdicts

CLEAN, HOLDS_RANDOM_ID, HOLDS_TOKEN = range(1, 4)
# How CDNs sign a path: with named values, or with a time beside the signature. Or the query is random.
_TIME_IN_FOLDER = r"[/,_~-][0-9]{10}(?:[0-9]{3})?(?:[,_~-][^/?]*)?/"
_SIGNED = (
    rf"^[^?]*(?:=|%3[Dd]|{_TIME_IN_FOLDER}|/[0-9a-f]{{32}}/[0-9a-fA-F]{{8}}/|/(?i:(?:pre)?signed|signature)/)"
    r"|\?.*(?:[A-Za-z0-9_-]{12}|=[0-9]{10})|[?&](?i:exp(?:ires|iry)?|policy|md5)="
)


def token_levels(urls: pl.Series) -> NDArray[np.int8]:
    """For each URL, CLEAN, HOLDS_RANDOM_ID or HOLDS_TOKEN, whatever the user allows.

    One that is signed, is private or acts counts as holding a token.
    """
    if urls.is_empty():
        return np.zeros(0, np.int8)
    text = url_verdicts(urls, None, "cache", SafetyRules(hosts="*"))
    firm = np.isin(text.firm, (Reason.SECRET, Reason.TOKEN_LIKE, Reason.PRIVATE, Reason.ACTION))
    firm |= text.random & urls.str.contains(_SIGNED).to_numpy()
    return np.select([firm, text.random], [HOLDS_TOKEN, HOLDS_RANDOM_ID], CLEAN).astype(np.int8)
