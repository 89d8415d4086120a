"""What the benchmarks of programs share: each contender on a stand, between a meter and an origin of its own.

The meter is an nginx without a cache, which times each request as the client sees it. Client N connects to it
at 127.0.1.N, and it names that client to the cache as 203.0.113.N, in X-Forwarded-For.
"""

import json
import signal
import socket
import struct
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import forefetch
from benchmarks import proxy_peers as peers
from benchmarks.timing import argument_parser
from tests import servers
from tests.proxy.rig import Call, Origin

CLIENTS = 250
ROOM = 10**9
PLAIN, STALE, OURS, WARMER, NO_CACHE = "nginx", "stale", "forefetch", "warmer", "no-cache"
TITLES = {
    PLAIN: "plain nginx",
    STALE: "nginx, stale-while-revalidate",
    OURS: "`forefetch serve`",
    WARMER: "nginx and `warm --follow`",
}

_LOCK_POLL_SECONDS = 0.5  # nginx calls it a hit when a request waited, in such steps, for another's fetch
_MOST_SKIPS = 24
_VALID_UNTIL_OFFSET = 8  # of `valid_sec` in nginx's ngx_http_file_cache_header_t
_SERVE_STALE = "proxy_cache_use_stale updating; proxy_cache_background_update on;"
_CACHE_LOG = """log_format cached '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent '
    '"-" "$http_user_agent" cache=$upstream_cache_status';"""
_METER_LOG = """log_format meter escape=json '[$msec, $request_time, $client, "$request_uri", $status, '
    '$body_bytes_sent, "$http_user_agent", "$http_accept", "$http_accept_encoding", '
    '"$upstream_http_x_cache$upstream_http_cache_status", "$upstream_http_x_edition"]';"""
_WITH_SKIPPING_CLOCK = """
import signal, time
from forefetch.cli.app import main
from forefetch.proxy import run
skips = []
signal.signal(signal.SIGUSR1, lambda *_: skips.append(3600))
serve, skipping = run.serve, {"clock": lambda: time.time() + sum(skips)}
run.serve = lambda origin, **options: serve(origin, **options | skipping)
main()
"""


class Asked(NamedTuple):
    """One request, as the meter saw it."""

    ended: float
    seconds: float
    client: int
    url: str
    status: int = 200
    size: int = 0
    agent: str = ""
    accept: str = ""
    encodings: str = ""
    cache_said: str = ""
    edition: str = ""  # how often the copies had expired when the origin gave this answer

    @property
    def began(self) -> float:
        return self.ended - self.seconds

    @property
    def missed(self) -> bool:
        said_hit = self.cache_said in ("HIT", "STALE", "UPDATING") or "; hit" in self.cache_said
        return not said_hit or self.seconds >= _LOCK_POLL_SECONDS


@dataclass
class Result:
    """What a contender did for some clients. Results add up."""

    requests: int = 0
    misses: int = 0
    stale: int = 0
    origin_requests: int = 0
    waited: float = 0.0

    def __add__(self, other: "Result") -> "Result":
        return Result(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def against(self, plain: "Result | None", figure: str) -> str:
        mine = getattr(self, figure)
        shown = f"{mine:.1f} s" if isinstance(mine, float) else f"{mine:,}"
        return f"{shown} ({mine / getattr(plain, figure):.2f}x)" if plain else shown


# What an origin answers: a body and its headers, or None for a 404.
Site = Callable[[Call], tuple[bytes, dict[str, str]] | None]


class Stand:
    """A contender with its origin and its meter. `rule` adds to nginx's http and server blocks."""

    def __init__(
        self,
        running: ExitStack,
        name: str,
        site: Site,
        delay: float,
        model: Path | None,
        rule: tuple[str, str] = ("", ""),
    ) -> None:
        self.name, self._site, self._delay, self._edition = name, site, delay, 0
        self._origin = running.enter_context(Origin().serving())
        self._origin.script = self._answer
        self._lines_taken = self._origin_taken = 0
        if name == NO_CACHE:
            self.cache: Any = self._origin
        elif name == OURS:
            command = [sys.executable, "-c", _WITH_SKIPPING_CLOCK, "serve"]
            options = ("--model", model, "--save-every", 0)
            self.cache = running.enter_context(peers.ours(self._origin.url, ROOM, *options, command=command))
        else:
            rule = ("", _SERVE_STALE) if name == STALE else rule
            self.cache = running.enter_context(_nginx(self._origin.url, *rule))
            if name == WARMER:
                running.enter_context(peers.warmer(model, self.cache))
        # The meter listens on other addresses, so the port must be held here, or it would be given out again.
        (held := running.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        self._port = held.getsockname()[1]
        self._meter = running.enter_context(_meter(self._port, self.cache.url))

    def url(self, client: int) -> str:
        return f"http://127.0.1.{client}:{self._port}"

    def take(self) -> tuple[list[Asked], Result]:
        """The requests since the last call, once the origin has fallen silent, and what they came to."""
        seen = self._once_silent()
        asked = [Asked(*json.loads(line)) for line in self._meter.logged()[self._lines_taken :]]
        if not asked:
            raise RuntimeError(f"No client reached {self.name}.")
        if failed := [one for one in asked if one.status >= 500]:
            raise RuntimeError(f"{self.name} failed: {failed[0]}")
        result = Result(
            requests=len(asked),
            misses=sum(one.missed for one in asked),
            stale=sum(one.edition not in ("", str(self._edition)) for one in asked),
            origin_requests=seen - self._origin_taken,
            waited=sum(
                time_waited(one for one in asked if one.client == n) for n in {a.client for a in asked}
            ),
        )
        self._lines_taken, self._origin_taken = self._lines_taken + len(asked), seen
        return asked, result

    def expire(self) -> None:
        """Mark nginx's copies as just expired, or let the proxy's clock skip an hour.

        What the proxy then refreshes counts among its origin requests, and expires in a further hour.
        """
        if self.name == OURS:
            for _ in range(_MOST_SKIPS):
                self._edition, before = self._edition + 1, len(self._origin.seen)
                self.cache.process.send_signal(signal.SIGUSR1)
                if self._once_silent() == before:
                    return
            raise RuntimeError("The proxy keeps its copies fresh, so none can be measured as expired.")
        self._edition += 1
        for copy in (self.cache.folder / "cache").iterdir():
            with copy.open("r+b") as file:
                file.seek(_VALID_UNTIL_OFFSET)
                file.write(struct.pack("q", int(time.time()) - 2))

    def _once_silent(self) -> int:
        """The number of origin requests, when it has stopped rising."""
        seen = -1
        while seen != (seen := len(self._origin.seen)):
            time.sleep(self._delay + 0.4)
        return seen

    def _answer(self, call: Call) -> None:
        time.sleep(self._delay)
        if (found := self._site(call)) is None:
            call.answer({}, b"Not found", 404)
        else:
            call.answer(found[1] | {"X-Edition": str(self._edition)}, found[0])


def time_waited(asked: Iterable[Asked]) -> float:
    """The time during which at least one of the requests was outstanding."""
    waited = reached = 0.0
    for one in sorted(asked, key=lambda one: one.began):
        waited += max(0.0, one.ended - max(one.began, reached))
        reached = max(reached, one.ended)
    return waited


def at_their_times(jobs: Sequence[tuple[float, Callable[[], Any]]]) -> list[Any]:
    """Start each job that many seconds from now, and give their results in the order of their starts."""
    start, started = time.monotonic(), []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for at, job in sorted(jobs, key=lambda timed: timed[0]):
            time.sleep(max(0, start + at - time.monotonic()))
            started.append(pool.submit(job))
        return [job.result() for job in started]


def trained(earlier: Iterable[Asked], folder: Path, name: str) -> Path:
    """Write the requests as nginx would have logged them to NAME.log, and train NAME.ff on that."""
    with (log := folder / f"{name}.log").open("w") as lines:
        for one in sorted(earlier):
            when = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(one.ended))
            request = f'"GET {one.url} HTTP/1.1" {one.status} {one.size}'
            agent = one.agent.replace('"', r"\x22")
            lines.write(f'198.51.100.{one.client} - - [{when}] {request} "-" "{agent}" cache=-\n')
    forefetch.train(log, folder / f"{name}.ff")
    return folder / f"{name}.ff"


def options_of(description: str | None, rows: Iterable[str], contenders: Iterable[str]) -> Namespace:
    parser = argument_parser(description, needs_data=False)
    parser.add_argument("--quick", action="store_true", help="a smaller run, of about half a minute")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--row", action="append", choices=list(rows), help="repeatable")
    parser.add_argument("--contender", action="append", choices=list(contenders), help="repeatable")
    parser.add_argument("--keep", type=Path, help="a folder to leave the logs and models in")
    return parser.parse_args()


@contextmanager
def workplace(options: Namespace) -> Iterator[tuple[Path, ExitStack]]:
    """The folder for logs and models, and a stack for the stands."""
    with servers.open_folder() as scratch, ExitStack() as running:
        folder = (options.keep or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        yield folder, running


def _nginx(origin_url: str, maps: str, rule: str) -> Any:
    http = f"proxy_cache_path cache keys_zone=all:8m inactive=1d use_temp_path=off; {_CACHE_LOG} {maps}"
    site = f"""
        set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;
        proxy_cache all; proxy_cache_key $request_uri; proxy_cache_lock on;
        proxy_set_header Host $http_host; add_header X-Cache $upstream_cache_status always;
        set $origin {origin_url}; {rule}
        location / {{ proxy_pass {origin_url}; }}"""
    return servers.nginx(site, http=http, log_format="cached")


def _meter(port: int, cache_url: str) -> Any:
    http = rf"map $server_addr $client {{ ~\.(\d+)$ $1; }} {_METER_LOG}"
    site = f"""
        {" ".join(f"listen 127.0.1.{client}:{port};" for client in range(1, CLIENTS + 1))}
        location / {{
            proxy_pass {cache_url}; proxy_http_version 1.1;
            proxy_set_header Host 127.0.1.1:{port}; proxy_set_header X-Forwarded-For 203.0.113.$client;
        }}"""
    return servers.nginx(site, http=http, log_format="meter")
