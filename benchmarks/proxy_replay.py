"""Replay NASA's visits through live proxies with a 1% cache and a slow origin, beside `simulate`.

The model is trained on the first 100,000 requests. Each cache is filled with the last of those, and then
gets the requests that follow at their logged times. The origin takes 100 ms plus the size at 100 Mbit/s,
and lets everything be cached. Time runs --speed times as fast for the visitors, the origin and the proxy's
clock. Waits are real ones multiplied by that factor, so the factor magnifies every proxy's own overhead.
The simulation adds to each size what the proxy charges for an entry's head and bookkeeping.

With a lifetime the caches have room for everything and responses expire. They are then filled by the five
lifetimes before the test, at the logged times. nginx and Varnish are left out: their clocks are real.
The two replays take over three minutes together.
"""

import asyncio
import multiprocessing
import statistics
import string
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import polars as pl
import uvloop
from yarl import URL

import forefetch
from benchmarks import proxy_peers as peers
from benchmarks.timing import argument_parser, print_table
from forefetch.proxy.store import USUAL_OVERHEAD
from forefetch.traffic.prepare import prepare
from tests.proxy.rig import Origin
from tests.servers import open_folder

TRAIN, TEST = 100_000, 25_000
POLICIES = ("forefetch", "gdsf")
ROOMY_BYTES = 1_000_000_000

_WITH_FAST_CLOCK = """
import sys, time
from forefetch.cli.app import main
from forefetch.proxy import run, server
start, speed = time.time(), float(sys.argv.pop(1))
server.SWEEP_SECONDS /= speed
serve, fast = run.serve, {"clock": lambda: start + (time.time() - start) * speed}
run.serve = lambda origin, **options: serve(origin, **options | fast)
main()
"""


@dataclass
class Visitors:
    """All of the log's visitors, as one proxy sees them."""

    client: aiohttp.ClientSession
    waits: list[float] = field(default_factory=list)
    hits: int = 0
    held: list[int] = field(default_factory=list)  # bytes in the cache, now and then

    async def get(self, url: str, visitor: int, size: int, *extra: tuple[str, str]) -> tuple[float, bool]:
        address = "10.{}.{}.{}".format(*visitor.to_bytes(3))
        headers = [("Host", "localhost"), ("X-Forwarded-For", address), *extra]
        began = time.perf_counter()
        async with self.client.get(URL(url, encoded=True), headers=headers) as response:
            received = len(await response.read())
        if (response.status, received) != (200, size):
            raise RuntimeError(f"{url} gave status {response.status} and {received} bytes, not {size}.")
        said = response.headers.get("X-Cache", "") + response.headers.get("Cache-Status", "")
        return time.perf_counter() - began, "hit" in said.lower()

    async def warm(self, requests: pl.DataFrame) -> None:
        """Marked as prefetches, so that the model does not learn them a second time."""
        for _, *request in requests.iter_rows():
            await self.get(*request, ("Sec-Purpose", "prefetch"))

    async def replay(self, requests: pl.DataFrame, speed: float, start: float, uncounted: int) -> None:
        tasks, first = [], requests["time"][0]
        for logged, *request in requests.iter_rows():
            if (early := start + (logged - first) / speed - time.perf_counter()) > 0.001:
                await asyncio.sleep(early)
            tasks.append(asyncio.create_task(self.get(*request)))
        for wait, hit in (await asyncio.gather(*tasks))[uncounted:]:
            self.waits.append(wait * speed)
            self.hits += hit


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--speed", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=70, help="of real time, at most")
    parser.add_argument("--save-every", default="0", help="of real time; by default the model is only read")
    parser.add_argument("--warm-up", type=int, default=10_000, help="requests that fill each cache")
    parser.add_argument(
        "--lifetime", type=int, action="append", help="in seconds; by default 0 (none) and 60"
    )
    arguments = parser.parse_args()
    log = forefetch.read(arguments.data / "logs" / "nasa-1995-08.log.gz")
    for lifetime in arguments.lifetime or (0, 60):
        _compare(log, lifetime or None, arguments)


def _compare(log: pl.DataFrame, lifetime: int | None, arguments: Namespace) -> None:
    requests = _requests(log)
    test = requests.slice(TRAIN, TEST)
    capacity = ROOMY_BYTES if lifetime else test.unique("url")["size"].sum() // 100
    test = test.filter(pl.col("time") < test["time"][0] + arguments.seconds * arguments.speed)
    lead = requests.head(TRAIN if lifetime else 0).filter(
        pl.col("time") > test["time"][0] - 5 * (lifetime or 0)
    )
    timed = pl.concat([lead, test])
    simulated = forefetch.simulate(
        log.with_columns(pl.col("bytes") + USUAL_OVERHEAD),
        POLICIES,
        [capacity],
        keep_bots=True,
        train=TRAIN,
        test=len(test),
        origin=forefetch.Origin(lifetime=lifetime),
    ).runs
    with ExitStack() as stack:
        origin, slowness = stack.enter_context(_origin(requests, lifetime or 31536000))
        model = stack.enter_context(open_folder()) / "nasa.ff"
        past = log.filter(pl.col("time").dt.epoch("s") < timed["time"][0])
        forefetch.train(past, keep_bots=True).save(model)
        proxies = {
            policy: stack.enter_context(_ours(origin.url, policy, capacity, model, arguments))
            for policy in POLICIES
        }
        for peer in () if lifetime else (peers.nginx, peers.varnish):
            proxies[peer.__name__] = stack.enter_context(peer(origin.server_port, capacity))
        warm_up = requests.slice(TRAIN - arguments.warm_up, 0 if lifetime else arguments.warm_up)
        results = uvloop.run(_measure(proxies, warm_up, timed, len(lead), arguments.speed, slowness))
        status, plain = (proxies[policy].status() for policy in POLICIES)
    limit = f"a lifetime of {lifetime} s" if lifetime else f"{capacity:,} bytes of cache"
    _print(f"{len(test):,} requests, {limit}, {arguments.speed:g}x", results, simulated)
    print(
        "\nPrefetches:", *(f"{status[f'prefetches_{n}']} {n}" for n in ("started", "used", "late", "skipped"))
    )
    print(f"Of those started, {status['refreshes_started']} were refreshes.")
    print(f"Saves: {status['model_saves']}. Requests not learned: {status['requests_not_learned']}.")
    print(f"Origin requests in all: {status['origin_requests']}, gdsf {plain['origin_requests']}.")


async def _measure(
    proxies: dict[str, Any],
    warm_up: pl.DataFrame,
    timed: pl.DataFrame,
    uncounted: int,
    speed: float,
    slowness: Any,
) -> dict[str, Visitors]:
    visitors = {name: Visitors(_client(p.url)) for name, p in proxies.items()}
    await asyncio.gather(*(group.warm(warm_up) for group in visitors.values()))
    slowness.value, start = 1 / speed, time.perf_counter() + 1
    watching = asyncio.create_task(_watch_size(proxies.get("nginx"), visitors))
    # All are measured at once, each at its own moment within the logged second.
    starts = [start + turn / len(visitors) / speed for turn in range(len(visitors))]
    await asyncio.gather(
        *(
            group.replay(timed, speed, at, uncounted)
            for group, at in zip(visitors.values(), starts, strict=True)
        )
    )
    watching.cancel()
    await asyncio.gather(*(group.client.close() for group in visitors.values()))
    return visitors


def _client(url: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        url, connector=aiohttp.TCPConnector(limit=0), skip_auto_headers=["User-Agent"]
    )


async def _watch_size(nginx: Any, visitors: dict[str, Visitors]) -> None:
    """nginx trims its cache only every ten real seconds, and holds more than it was given in between."""
    while nginx:
        folder, sizes = nginx.folder / "cache", visitors["nginx"].held
        await asyncio.sleep(3)
        with suppress(FileNotFoundError):
            sizes.append(await asyncio.to_thread(_bytes_in, folder))


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _print(setting: str, results: dict[str, Visitors], simulated: pl.DataFrame) -> None:
    means = {name: sum(result.waits) / len(result.waits) for name, result in results.items()}
    expected = {row["policy"]: row for row in simulated.iter_rows(named=True)}
    rows = [
        (
            name,
            f"{result.hits / len(result.waits):.3f}",
            f"{expected[name]['hit_rate']:.3f}" if name in expected else "",
            f"{means[name] * 1000:.1f}",
            f"{expected[name]['mean_wait'] * 1000:.1f}" if name in expected else "",
            f"{means['forefetch'] / means[name]:.2f}x",
        )
        for name, result in results.items()
    ]
    headings = ["proxy", "hit rate", "simulated", "mean wait, ms", "simulated", "forefetch's wait against it"]
    print_table(f"NASA, live: {setting}", headings, rows)
    if "nginx" in results:
        print(f"\nnginx held {statistics.mean(results['nginx'].held):,.0f} bytes on average.")


def _requests(log: pl.DataFrame) -> pl.DataFrame:
    traffic = prepare(log, keep_bots=True)
    urls = pl.Series([quote(url, safe=string.punctuation.replace("#", "")) for url in traffic.objects["url"]])
    chosen = traffic.requests["object"]
    columns = {"url": urls.gather(chosen), "size": traffic.objects["size"].gather(chosen)}
    return traffic.requests.with_columns(**columns).select("time", "url", "visitor", "size")


def _ours(origin_url: str, policy: str, capacity: int, model: Path, arguments: Namespace) -> Any:
    options = ["--policy", policy, "--keep-bots"]
    options += ["--model", model, "--save-every", arguments.save_every] * (policy == "forefetch")
    command = [sys.executable, "-c", _WITH_FAST_CLOCK, arguments.speed, "serve"]
    return peers.ours(origin_url, capacity, *options, command=command)


@contextmanager
def _origin(requests: pl.DataFrame, lifetime: int) -> Iterator[tuple[Origin, Any]]:
    """In a process of its own. Its delays are multiplied by the shared number that comes with it."""
    sizes, forking = (
        dict(requests.select("url", "size").unique().iter_rows()),
        multiprocessing.get_context("fork"),
    )
    slowness = forking.RawValue("d", 0)

    def answer(call: Any) -> None:
        size = sizes[call.target]
        time.sleep((0.1 + size * 8 / 100e6) * slowness.value)
        call.answer({"Cache-Control": f"max-age={lifetime}"}, bytes(size))

    with Origin() as origin:
        origin.script = answer
        process = forking.Process(target=origin.serve_forever, daemon=True)
        process.start()
        try:
            yield origin, slowness
        finally:
            process.kill()


if __name__ == "__main__":
    main()
