"""A front that makes an application a slow origin: each page takes 500 ms, and assets have a lifetime."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.apps.sites import Site
from tests.proxy.rig import Call, Origin
from tests.servers import Answer, Server, fetch, nginx

PAGE_SECONDS = 0.5
VISITOR_COOKIE = "kwz_vid"  # one of the third parties', by which page requests are counted

_ASSETS = ("script", "style", "image", "font", "manifest")
_OF_ONE_HOP = ("connection", "content-length", "transfer-encoding", "accept-encoding")


class SlowOrigin(Origin):
    """To save processor time it remembers assets, and the pages that are alike for all strangers.

    Such a page goes only to a visitor who has each cookie that it sets. With `members` no page is remembered,
    and none is delayed. Each page's head ends with `inserted`.
    """

    def __init__(self, site: Site, members: bool = False, inserted: str = "") -> None:
        super().__init__()
        self.port, self.script, self._site, self._members = self.server_port, self._answer, site, members
        self._head_end = f"{inserted}</head>".encode()
        self.page_requests: Counter[str] = Counter()
        self._kept: dict[str, tuple[str, Answer]] = {}

    def _answer(self, call: Call) -> None:
        began, kind = time.monotonic(), call.headers["Sec-Fetch-Dest"]
        cookies = dict(re.findall(r"([^;= ]+)=([^;]*)", call.headers.get("Cookie", "")))
        is_page = kind == "document" or "Sec-Purpose" in call.headers
        if is_page:
            self.page_requests[cookies.get(VISITOR_COOKIE, "")] += 1
        answer, dropped = self._remembered(call.target, call.headers["Host"], cookies), ["set-cookie"]
        if answer is None:
            sent = {name: value for name, value in call.headers.items() if name.lower() not in _OF_ONE_HOP}
            body, dropped = call.read_body() or None, []
            answer = fetch(self._site.url + call.target, sent, method=call.command, body=body)
            alike = (
                not self._members and call.command == "GET" and re.fullmatch(self._site.alike, call.target)
            )
            if answer.status == 200 and (kind in _ASSETS or alike):
                self._kept[call.target] = call.headers["Host"], answer
        added = [("Cache-Control", "max-age=86400")] * (kind in _ASSETS)
        dropped += [*_OF_ONE_HOP, *(["cache-control", "expires", "pragma"] if added else [])]
        headers = [(name, value) for name, value in answer.headers.items() if name.lower() not in dropped]
        if is_page and not self._members:
            time.sleep(max(0, began + PAGE_SECONDS - time.monotonic()))
        body = answer.body.replace(b"</head>", self._head_end, 1) if is_page else answer.body
        call.answer(headers + added, body, answer.status)

    def _remembered(self, target: str, host: str, cookies: dict[str, str]) -> Answer | None:
        first_host, answer = self._kept.get(target, ("", None))
        if answer is None or not cookies_set(answer).keys() <= cookies.keys():
            return None
        return answer._replace(body=answer.body.replace(first_host.encode(), host.encode()))


def cookies_set(answer: Answer) -> dict[str, str]:
    lines = [line for line in answer.headers.get_all("Set-Cookie", []) if "Max-Age=0" not in line]
    return dict(line.split(";")[0].split("=", 1) for line in lines)


@contextmanager
def plain_front(origin: Origin | Server, rules: str | None) -> Iterator[Server]:
    """nginx with one pasted rule file, or with none."""
    site = f"""
        location / {{ proxy_pass {origin.url}; proxy_set_header Host $http_host; }}
        location = /plain.json {{
            root .; types {{ }} default_type application/speculationrules+json; expires 1h;
        }}"""
    with nginx(site + """add_header Speculation-Rules '"/plain.json"';""" * bool(rules)) as server:
        server.write("plain.json", rules or "")
        yield server
