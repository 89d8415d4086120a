"""Requests per second through `forefetch serve`, nginx, Varnish and Squid. Needs Linux and two cores.

All of a proxy's processes share one core. wrk and the origin, an nginx, share the other.
"Learned" is the share of a run's requests that the model had learned by its end: a saturated server leaves
the learner little time.
"""

import os
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import proxy_peers as peers
from benchmarks.proxy_load import WORKLOADS, let_learning_catch_up, put_load, serving_origin
from benchmarks.timing import argument_parser, print_table
from forefetch.files import replacing
from tests import servers
from tests.proxy.rig import family

CACHE_BYTES = 256_000_000


class Run(NamedTuple):
    rate: float
    p99_milliseconds: float
    learned: float  # the share of its requests that the model had learned by the end


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seconds", type=int, default=2, help="the length of one run")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="by default all")
    arguments = parser.parse_args()
    with serving_origin() as origin:
        _compare(origin, arguments.workload or list(WORKLOADS), arguments.rounds, arguments.seconds)


def _compare(origin: servers.Server, workloads: list[str], rounds: int, seconds: int) -> None:
    with ExitStack() as stack:
        proxies = {"forefetch": stack.enter_context(peers.ours(origin.url, CACHE_BYTES))}
        for peer in (peers.squid, peers.varnish):
            proxies[peer.__name__] = stack.enter_context(peer(origin.port, CACHE_BYTES))
        tuning = "open_file_cache max=1100;"
        proxies["nginx"] = stack.enter_context(peers.nginx(origin.port, CACHE_BYTES, tuning))
        for proxy in proxies.values():
            peers.pin(proxy.process.pid, min(os.sched_getaffinity(0)))
        rows = []
        for workload in workloads:
            runs = _in_turn(proxies, workload, origin.folder, rounds, seconds)
            rows.append(_row(workload, runs))
        headings = [
            "workload",
            *(f"{name}: requests/s, p99 ms" for name in proxies),
            "against Squid",
            "learned",
        ]
        print_table("Requests a second, and the 99th percentile wait", headings, rows)
        peaks = [(name, f"{peers.megabytes(proxy.process.pid):,.0f} MB") for name, proxy in proxies.items()]
        print_table(f"Memory afterwards, with a cache of {CACHE_BYTES / 1e6:.0f} MB", ["proxy", "PSS"], peaks)
        with peers.suspended(proxies["forefetch"].process.pid):
            _while_saving(origin, proxies["squid"], workloads[0], rounds, seconds)


def _while_saving(
    origin: servers.Server, squid: servers.Server, workload: str, rounds: int, seconds: int
) -> None:
    """The model is saved every second, and then replaced from outside every second."""
    model, messages, rows = origin.folder / "site.ff", origin.folder / "messages.txt", []
    with (
        messages.open("w") as file,
        peers.ours(origin.url, CACHE_BYTES, "--model", model, "--save-every", "1s", stderr=file) as proxy,
    ):
        peers.pin(proxy.process.pid, min(os.sched_getaffinity(0)))
        proxies = {"forefetch": proxy, "squid": squid}
        rows.append(_row("saved", _in_turn(proxies, workload, origin.folder, rounds, seconds)))
        with _replaced_every_second(model):
            rows.append(_row("swapped", _in_turn(proxies, workload, origin.folder, rounds, seconds)))
        counts = f"{proxy.status()['model_saves']} saves and {messages.read_text().count('Switched')} swaps"
    headings = ["the model is", "forefetch", "squid", "against Squid", "learned"]
    print_table(f"{workload}, with {counts}", headings, rows)


def _in_turn(
    proxies: dict[str, Any], workload: str, folder: Path, rounds: int, seconds: int
) -> dict[str, Run]:
    """Each proxy's medians over interleaved rounds, after a short one that fills the caches."""
    own, runs = proxies["forefetch"], {name: list[Run]() for name in proxies}
    for length in (1, *[seconds] * rounds):
        runs["forefetch"].append(_own_run(own, workload, folder, length))
        with peers.suspended(own.process.pid):  # or a save would take from the others' core
            for name, proxy in proxies.items():
                if proxy is not own:
                    runs[name].append(Run(*put_load(proxy.url, workload, folder, length)[1:], 0))
    return {name: Run(*map(statistics.median, zip(*its[1:], strict=True))) for name, its in runs.items()}


def _row(title: str, runs: dict[str, Run]) -> tuple[str, ...]:
    own, squid = runs["forefetch"], runs["squid"]
    ratios = f"{own.rate / squid.rate:.2f}x, {own.p99_milliseconds / squid.p99_milliseconds:.2f}x"
    cells = [f"{run.rate:,.0f}, {run.p99_milliseconds:.1f}" for run in runs.values()]
    return title, *cells, ratios, f"{own.learned:.0%}"


def _own_run(proxy: Any, workload: str, folder: Path, seconds: int) -> Run:
    before = proxy.status()["requests_learned"]
    load = put_load(proxy.url, workload, folder, seconds)
    learned = proxy.status()["requests_learned"] - before
    let_learning_catch_up(proxy)
    _wait_until_idle(proxy.process.pid)
    return Run(load.rate, load.p99_milliseconds, learned / load.requests)


def _wait_until_idle(pid: int) -> None:
    """Wait out any training that a run has started, so that it does not slow the next, short run."""

    def ticks() -> int:
        states = (
            Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split() for member in family(pid)
        )
        return sum(int(state[11]) + int(state[12]) for state in states)

    while True:
        before = ticks()
        time.sleep(0.3)
        if ticks() - before <= 5:
            return


@contextmanager
def _replaced_every_second(model: Path) -> Iterator[None]:
    contents, over = model.read_bytes(), threading.Event()

    def replace() -> None:
        while not over.wait(1):
            with replacing(model) as temporary:
                temporary.write_bytes(contents)

    (thread := threading.Thread(target=replace)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


if __name__ == "__main__":
    main()
