"""Whether a request is a stranger's: one with no credentials, and no cookies but harmless ones.

Any other request is personal. The proxy shares only what strangers get, and the warmer asks only as one.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from forefetch.errors import UsageError
from forefetch.http.messages import Fields
from forefetch.http.parse_cache import ParseCache

# Scripts or a CDN set these, and no application signs a visitor in by them. A final * stands for any ending.
HARMLESS_COOKIES = {
    "Google": "_ga _ga_* _gid _gat _gat_* _gali _gac_* _gcl_* _dc_gtm_* __utm* __gads __gpi",
    "Google's advertising": "__eoi __gsas FCNEC FCCDCF FPID FPLC FPAU FPGSID FPGCLAW",
    "Matomo": "_pk_* mtm_consent mtm_consent_removed mtm_cookie_consent matomo_ignore",
    "Meta Pixel": "_fbp _fbc",
    "Microsoft": "_clck _clsk _uetsid _uetvid _uetmsclkid",
    "Other advertisers": "_ttp _tt_enable_cookie ttcsid* _pin_unauth _epik _scid* _sctr _rdt_uuid _twpid"
    " li_fat_id cto_bundle cto_bidid __qca _pubcid* _sharedID* _cc_id panoramaId*",
    "Other analytics": "_ym_* ajs_anonymous_id AMP_MKTG_* AMCV_* AMCVS_* s_cc s_sq _sp_id.* _sp_ses.* _dd_s",
    "WooCommerce's order attribution": "sbjs_*",
    "Stripe": "__stripe_mid __stripe_sid",
    "Hotjar": "_hj*",
    "HubSpot": "__hstc __hssc __hssrc hubspotutk __hs_opt_out __hs_do_not_track __hs_cookie_cat_pref",
    "OneTrust": "OptanonConsent OptanonAlertBoxClosed eupubconsent-v2",
    "Other consent banners": "CookieConsent cookieyes-consent cookieconsent_status cc_cookie euconsent-v2"
    " cmplz_* cookielawinfo-* viewed_cookie_policy didomi_token usprivacy _iub_cs-*",
    "Cloudflare": "__cf_bm __cflb __cfruid _cfuvid cf_clearance",
    "Akamai": "ak_bmsc _abck bm_sz bm_sv bm_mi",
    "AWS load balancers": "AWSALB AWSALBCORS AWSALBTG AWSALBTGCORS AWSALBAPP-* AWSELB AWSELBCORS",
}

_COOKIE_NAME = re.compile(r"[\w.:@~!-]+\*?", re.ASCII)
# Some parsers also end a cookie at a comma or a space, so no "=" may follow either.
_COOKIE_VALUE = "[!-+.-:<-~-]*(?:[, ][^;=]*)?"

_CREDENTIAL_NAME = re.compile(
    rb"auth|token|secret|sess|credential|passw|passphrase|passcode|jwt|bearer|signature|hmac|cookie|ticket"
    rb"|assertion|principal|identity|nonce|[cx]srf|login|logon|account|tenant|customer|member|oidc|saml|licen[sc]e"
    rb"|user(?![-_]?agent)|e-?mail|(?:api|app|access|private|master|client|subscription)[-_]?(?:key|id\b)"
    rb"|(?:^|[-_])(?:keys?|sid|uid|upn|sig|sso|otp|pin|pass|pwd|mail|cert|certificate|dn|groups?|roles?|org"
    rb"|organi[sz]ation|access|admin|ssl[-_]client|on[-_]behalf[-_]of|impersonate|sudo|bypass|preview)(?:$|[-_])"
)
# Browsers and npm add these by themselves, for anyone.
_CLIENTS_OWN = re.compile(
    rb"sec-(?:fetch|ch|websocket)-.*|access-control-request-.*|x-playback-session-id|npm-(?:auth-type|session)"
)
_CREDENTIAL_VALUES = (b"Bearer ", b"bearer ", b"Basic ", b"Token ", b"eyJ")  # the last begins every JWT
# Most requests have only these, so that one set operation clears them.
_ORDINARY = frozenset(
    b"host connection user-agent accept accept-encoding accept-language referer origin priority dnt te"
    b" cache-control pragma if-none-match if-modified-since range if-range upgrade-insecure-requests"
    b" sec-fetch-site sec-fetch-mode sec-fetch-dest sec-fetch-user sec-fetch-storage-access sec-purpose"
    b" sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform sec-gpc x-forwarded-for x-forwarded-proto"
    b" x-forwarded-host x-forwarded-port x-real-ip via cookie sec-speculation-tags".split()
)


class Cause(NamedTuple):
    """One thing that makes a request personal. It never holds a value."""

    kind: Literal["cookie", "header"]
    name: str


class Strangers:
    """Tells strangers' requests from personal ones.

    `anonymous_cookies` names further cookies that never change a page; a final * stands for any ending.

    `cookie_pattern` is a regular expression that matches a Cookie header, an empty one included, exactly if
    it is a stranger's. It is case-sensitive and anchored, means the same in PCRE, RE2 and JavaScript, and
    holds no quotes, braces, slashes or backslashes. It does hold spaces and semicolons.

    >>> strangers = Strangers(["theme"])
    >>> strangers.sent({b"cookie": b"_ga=GA1.1.5; theme=dark"})
    True
    >>> strangers.causes({b"cookie": b"_ga=GA1.1.5; sid=1"})
    [Cause(kind='cookie', name='sid')]
    """

    def __init__(self, anonymous_cookies: Iterable[str] = ()) -> None:
        added = cookie_names(anonymous_cookies)
        names = _without_overlaps({*added, *" ".join(HARMLESS_COOKIES.values()).split()})
        choices = "|".join(name.replace(".", "[.]").replace("*", "[^=;, ]*") for name in names)
        self.cookie_pattern = f"^[; ]*(?:(?:{choices})={_COOKIE_VALUE}(?:;[; ]*|$))*$"
        self._harmless = harmless = re.compile(self.cookie_pattern.encode()).fullmatch
        self._is_harmless = ParseCache(lambda cookies: bool(harmless(cookies)), 300_000)

    def sent(self, fields: Fields) -> bool:
        """Whether a stranger sent the request with these header fields, given by lower-case name."""
        if b"cookie" in fields and not self._is_harmless[fields[b"cookie"]]:
            return False
        return _ORDINARY.issuperset(fields) or not credential_headers(fields)

    def causes(self, fields: Fields) -> list[Cause]:
        """All that makes the request personal; nothing if it is a stranger's."""
        causes = [Cause("header", name.decode("latin-1")) for name in credential_headers(fields)]
        for cookie in fields.get(b"cookie", b"").split(b";"):
            if not self._harmless(cookie):
                name, equals, _ = cookie.partition(b"=")  # a cookie without "=" is all value
                causes.append(Cause("cookie", name.strip().decode("latin-1") if equals else ""))
        return list(dict.fromkeys(causes))


def cookie_names(given: Iterable[str]) -> list[str]:
    """The names that a user gave. Raises `UsageError` for one that is no cookie's."""
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if not _COOKIE_NAME.fullmatch(name):
            raise UsageError(
                f"{name!r} is not a cookie's name; give one name at a time, such as theme, "
                "or the start of several and a *, such as ab_test_*."
            )
    return names


def may_be_credential(name: bytes, value: bytes = b"") -> bool:
    """Whether a header, by its lower-case name or by its value, may tell the origin who is asking.

    Applications invent their own, such as Private-Token, so this goes by the words in the name.
    Cookie itself is not judged here.
    """
    return name not in _ORDINARY and (_names_credential(name) or value.startswith(_CREDENTIAL_VALUES))


def credential_headers(fields: Fields) -> list[bytes]:
    return sorted(name for name in fields.keys() - _ORDINARY if may_be_credential(name, fields[name]))


@lru_cache(maxsize=128)
def _names_credential(name: bytes) -> bool:
    return bool(_CREDENTIAL_NAME.search(name)) and not _CLIENTS_OWN.fullmatch(name)


def _without_overlaps(names: set[str]) -> list[str]:
    """Drop the names that a wildcard covers: two ways to match one cookie would take exponential time."""
    wildcards = [name for name in names if name.endswith("*")]
    return sorted(n for n in names if not any(n != w and n.startswith(w[:-1]) for w in wildcards))
