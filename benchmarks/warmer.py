"""Held-out visits replayed in real time against nginx caches, with and without the warmer.

Stretches of the held-out traffic are played on top of each other, so that a short run has enough requests
while every visitor keeps their own pace. All the caches get the same requests at the same moments.
Before that, `simulate` forecasts each hit rate from those requests, as a log with whole seconds has them.
"""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import NamedTuple

import aiohttp
import numpy as np
import polars as pl
from aiohttp import web
from yarl import URL

import forefetch
from benchmarks import proxy_peers as peers
from benchmarks.timing import argument_parser, print_table
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split
from forefetch.warmer.variants import SECURE_ENCODINGS
from tests import servers
from tests.support import free_port

_LARGEST_BODY = 200_000
_SAME_SECOND_STEP = 0.05
_BROWSER = "Mozilla/5.0 (X11; Linux x86_64) Chrome/130.0.0.0 Safari/537.36"
_LOG_FORMAT = """log_format replay '$http_x_client - - [$time_local] "$request" $status $body_bytes_sent '
    '"-" "$http_user_agent" purpose="$http_sec_purpose" cache=$upstream_cache_status';"""


class Arm(NamedTuple):
    name: str
    settings: dict[str, str] | None = None  # of `warm --follow`
    popular: int = 0  # URLs that a plain loop asks for every second instead


ARMS = [
    Arm("no warmer"),
    Arm("`warm --follow`", {}),
    Arm("`warm --follow --max-extra 10%`", {"max_extra": "10%"}),
    Arm("`warm --follow --max-extra 40%`", {"max_extra": "40%"}),
    Arm("`warm --follow --max-extra 100%`", {"max_extra": "100%"}),
    Arm("a loop over the 50 most requested URLs", popular=50),
]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--log", default="nasa-1995-08.log.gz")
    parser.add_argument("--train", type=float, default=0.8, help="the next fifth of the log is replayed")
    parser.add_argument("--seconds", type=int, default=180, help="counted, after two lifetimes of warming up")
    parser.add_argument("--stretches", type=int, default=15)
    parser.add_argument("--lifetime", type=int, default=15, help="max-age, in seconds")
    parser.add_argument("--origin-seconds", type=float, default=0.3)
    options = parser.parse_args()
    log = forefetch.read(options.data / "logs" / options.log)
    parts = split(prepare(log), options.train, 0.2)
    earlier = log.filter(pl.col("time").dt.epoch("s") < parts.test.requests["time"][0])
    model = forefetch.train(earlier)
    plays = overlaid(parts.test, options.stretches, 2 * options.lifetime + options.seconds)
    popular = model.facts.frame.sort("successes", descending=True)["url"].to_list()
    sizes = dict(parts.test.objects.select("url", pl.col("size").clip(0, _LARGEST_BODY)).iter_rows())
    foretold = forecasts(earlier, plays, sizes, options)
    port = free_port()
    with ExitStack() as running:
        folder = running.enter_context(servers.open_folder())
        model.save(folder / "model.ff")
        caches = [running.enter_context(cache(n, port, folder / "model.ff")) for n in range(len(ARMS))]
        answers, load = asyncio.run(replay(plays, caches, port, sizes, popular, options))
    report(answers, load, foretold, options)


def overlaid(traffic, stretches: int, seconds: float) -> pl.DataFrame:
    """`at`, `visitor` and `url`. Stretches begin at evenly spaced requests, so busy hours weigh more."""
    requests = traffic.requests.with_columns(url=pl.lit(traffic.objects["url"]).gather("object"))
    starts = requests["time"].gather(np.linspace(0, requests.height, stretches, endpoint=False).astype(int))
    phases = np.random.default_rng(0).random(traffic.visitors.height)
    within_second = pl.lit(pl.Series(phases)).gather("visitor") + _SAME_SECOND_STEP * pl.int_range(
        pl.len()
    ).over("visitor", "time")
    requests = requests.with_columns(within_second=within_second)
    return pl.concat(
        requests.filter(pl.col("time").is_between(start, start + seconds, closed="left")).select(
            "visitor", "url", at=pl.col("time") - start + pl.col("within_second")
        )
        for start in starts
    ).sort("at")


def forecasts(earlier: pl.DataFrame, plays: pl.DataFrame, sizes: dict, options) -> list[dict | None]:
    """What `simulate` says of each arm that it can replay."""
    played = plays.select(
        "url",
        time=earlier["time"].max() + pl.duration(seconds=pl.col("at").floor().cast(pl.Int64) + 3600),
        client=pl.col("visitor").map_elements(address_of, pl.String),
        method=pl.lit("GET"),
        status=200,
        bytes=pl.col("url").replace_strict(sizes),
    )
    capped = earlier.with_columns(pl.col("bytes").clip(0, _LARGEST_BODY))
    log = pl.concat([capped, played], how="diagonal_relaxed").cast(earlier.schema)
    counted = int((plays["at"] >= 2 * options.lifetime).sum())
    traffic = prepare(log, keep_bots=True)
    parts = split(traffic, traffic.requests.height - counted)
    origin = forefetch.Origin(latency=options.origin_seconds, lifetime=options.lifetime)
    plain, warmer = specs_of(["lru", "warmer"], None)
    runs = [
        Run(plain if arm.settings is None else warmer, 10**12, forefetch.PolicySettings(**arm.settings or {}))
        for arm in ARMS
    ]
    scores = Sweep(parts, TrainingPart(parts.train), forefetch.PolicySettings(), origin, None).score(runs)
    return [None if arm.popular else asdict(score) for arm, score in zip(ARMS, scores, strict=True)]


def address_of(visitor: int) -> str:
    return f"11.0.{visitor // 256 % 256}.{visitor % 256}"


@contextmanager
def cache(number: int, origin_port: int, model):
    site = f"""location / {{
        proxy_pass http://127.0.0.1:{origin_port}; proxy_cache pages; proxy_set_header X-Arm {number};
        add_header X-Cache-Status $upstream_cache_status; }}"""
    http = f"proxy_cache_path cache keys_zone=pages:8m; {_LOG_FORMAT}"
    with servers.nginx(site, http=http, log_format="replay") as server:
        if ARMS[number].settings is None:
            yield server
            return
        options = (f"--{name.replace('_', '-')}={value}" for name, value in ARMS[number].settings.items())
        with peers.warmer(model, server, *options):
            yield server


async def replay(plays, caches, port, sizes, popular, options):
    """Each counted request's arm, wait and whether it missed; and each arm's origin requests and bytes."""
    began, answers, load = time.monotonic(), [], [Counter() for _ in ARMS]

    def counting() -> bool:
        return time.monotonic() - began >= 2 * options.lifetime

    async def origin(request):
        size = sizes.get(request.raw_path, 1)
        if counting():
            load[int(request.headers["X-Arm"])].update(requests=1, bytes=size)
        await asyncio.sleep(options.origin_seconds)
        return web.Response(body=bytes(size), headers={"Cache-Control": f"max-age={options.lifetime}"})

    async def ask(arm, url, visitor=None):
        sent, counted = time.monotonic(), counting() and visitor is not None
        who = {"X-Client": address_of(visitor)} if visitor is not None else {}
        async with client.get(
            URL(caches[arm].url + url.replace(" ", "%20"), encoded=True), headers=who
        ) as answer:
            await answer.read()
        if counted:
            answers.append((arm, time.monotonic() - sent, answer.headers.get("X-Cache-Status") != "HIT"))

    async def keep_popular(arm):
        while True:
            await asyncio.gather(asyncio.sleep(1), *(ask(arm, url) for url in popular[: ARMS[arm].popular]))

    runner = web.ServerRunner(web.Server(origin, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    headers = {"User-Agent": _BROWSER, "Accept-Encoding": SECURE_ENCODINGS}
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as client:
        loops = [asyncio.create_task(keep_popular(number)) for number, arm in enumerate(ARMS) if arm.popular]
        async with asyncio.TaskGroup() as requests:
            for visitor, url, at in plays.iter_rows():
                await asyncio.sleep(began + at - time.monotonic())
                for arm in range(len(ARMS)):
                    requests.create_task(ask(arm, url, visitor))
        for loop in loops:
            loop.cancel()
    await runner.cleanup()
    return pl.DataFrame(answers, ["arm", "wait", "miss"], orient="row"), load


def report(answers: pl.DataFrame, load: list[Counter], foretold: list, options) -> None:
    arms = [answers.filter(arm=number) for number in range(len(ARMS))]
    rows = [
        (
            arm.name,
            f"{1 - mine['miss'].mean():.3f}",
            f"{forecast['hit_rate']:.3f}" if forecast else "",
            f"{mine['miss'].mean() / arms[0]['miss'].mean():.2f}x",
            f"{forecast['misses'] / foretold[0]['misses']:.2f}x" if forecast else "",
            f"{1000 * mine['wait'].mean():.0f} ms",
            f"{origin['requests']:,} ({origin['requests'] / load[0]['requests']:.2f}x)",
            f"{forecast['origin_requests'] / foretold[0]['origin_requests']:.2f}x" if forecast else "",
            f"{origin['bytes'] / 1e6:.1f} MB ({origin['bytes'] / load[0]['bytes']:.2f}x)",
        )
        for arm, mine, origin, forecast in zip(ARMS, arms, load, foretold, strict=True)
    ]
    title = (
        f"Warming nginx: {arms[0].height:,} requests of {options.log} in {options.seconds} s, "
        f"max-age={options.lifetime}, origin {1000 * options.origin_seconds:.0f} ms"
    )
    names = ["", "hit rate", "foretold", "misses", "foretold", "mean wait"]
    names += ["origin requests", "foretold", "origin bytes"]
    print_table(title, names, rows)


if __name__ == "__main__":
    main()
