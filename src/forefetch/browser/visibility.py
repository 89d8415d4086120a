"""Asking a site, as a stranger, which URLs it shows to anyone."""

import http.client
import re
import time
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from forefetch import __version__
from forefetch.errors import ForefetchError, UsageError
from forefetch.http.fields import delta_seconds
from forefetch.http.strangers import Strangers
from forefetch.traffic.bots.agents import OWN_AGENT

_GAP_SECONDS = 0.1
_TIMEOUT = 30
_PAUSES = (1.0, 4.0)  # before asking again after a busy site's refusal, or no answer
_LONGEST_PAUSE = 60
_READ_BYTES = 1 << 18
_DELETES = re.compile(r"(?i);\s*(?:max-age=(?:0|-)|expires=[^;]*1970)")


class SiteProbe:
    """Asks one origin for one URL at a time, at most ten a second, with no cookies, following no redirect."""

    def __init__(self, site: str) -> None:
        try:
            parts = urlsplit(site)
            valid = parts.scheme in ("http", "https") and parts.port != 0 and parts.path in ("", "/")
            if not (valid and parts.hostname) or "@" in parts.netloc or parts.query:
                raise ValueError(site)
            kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
            self._connection = kind(parts.netloc, timeout=_TIMEOUT)
        except (ValueError, http.client.InvalidURL):
            raise UsageError(
                "--site takes a scheme and a host, with no user name or path, as in https://example.com."
            ) from None
        self._site = site
        self._answers: dict[str, bool] = {}
        self._last_answer = ""
        self._cookies: set[str] = set()

    @property
    def hidden(self) -> frozenset[str]:
        """The URLs asked for so far that a stranger was not shown."""
        return frozenset(url for url, shown in self._answers.items() if not shown)

    def cookie_steps(self, strangers: Strangers) -> list[str]:
        """An installation step, if the site sets cookies with which visitors are no longer strangers."""
        names = [
            name for name in sorted(self._cookies) if not strangers.sent({b"cookie": f"{name}=1".encode()})
        ]
        step = (
            f"The site sets cookies for strangers ({', '.join(names[:10])}). Whoever has one fetches a link "
            "only as it is pressed, and gains far less than estimated. Set them only when they are needed, "
            "or name with --anonymous-cookie each that neither signs anyone in nor changes a page."
        )
        return [step] if names else []

    def shows_all(self, urls: Iterable[str]) -> bool:
        """Ask for those of the URLs that are new, and say whether each was shown."""
        fresh = [url for url in dict.fromkeys(urls) if url not in self._answers]
        try:
            for url in fresh:
                self._answers[url] = self._shows(url)
        finally:
            self._connection.close()
        if fresh and not any(self._answers.values()):
            raise ForefetchError(
                f"{self._site} showed a stranger none of {len(self._answers):,} pages (the last answer: "
                f"{self._last_answer}); check the scheme and host of --site."
            )
        return all(self._answers[url] for url in fresh)

    def _shows(self, url: str) -> bool:
        for pause in (*_PAUSES, None):
            time.sleep(_GAP_SECONDS)
            try:
                answer = self._get(url)
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                self._last_answer, asked_for = str(error) or type(error).__name__, None
            else:
                self._last_answer = f"status {answer.status}"
                if answer.status == 200:
                    self._cookies.update(_kept_cookies(answer))
                if answer.status not in (429, 502, 503, 504):
                    return answer.status == 200
                asked_for = delta_seconds(answer.getheader("Retry-After", "").encode("latin-1"))
            if pause is None or (asked_for or 0) > _LONGEST_PAUSE:
                break
            time.sleep(max(pause, asked_for or 0))
        raise ForefetchError(f"{self._site} is not answering ({self._last_answer}), so nothing was exported.")

    def _get(self, url: str) -> http.client.HTTPResponse:
        headers = {"User-Agent": OWN_AGENT + __version__, "Accept": "text/html,*/*;q=0.8"}
        self._connection.request("GET", quote(url, safe="".join(map(chr, range(33, 127)))), headers=headers)
        answer = self._connection.getresponse()
        answer.read(_READ_BYTES)
        if not answer.isclosed():
            self._connection.close()
        return answer


def _kept_cookies(answer: http.client.HTTPResponse) -> list[str]:
    """The names of the cookies that an answer sets; one that it deletes does not count."""
    lines = (line for line in answer.headers.get_all("Set-Cookie", []) if not _DELETES.search(line))
    return [found[1] for line in lines if (found := re.match(r"([!-:<>-~]+)=", line))]
