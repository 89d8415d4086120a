"""Real pip and npm installing projects with real dependency graphs from a 150 ms index on loopback.

Each install has an empty cache of its own and no lock file. All the shared cache's copies have expired before
it, files too. The contenders take turns, beside plain nginx, whose clients mostly wait. In a build farm's
rows, all the projects are installed at once from one address. The time waited is the time during which a
client, or the farm, had at least one request outstanding.

One earlier install of each project is recorded. The model is trained on a log in which that recurs on other
machines over the last week, and it is replayed once through each cache, to leave the copies that then expire.

npm makes one request fewer at a time than the machine has cores, so one row tells it that there are eight.
The quick run has one project for each client.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import stands
from benchmarks.package_index import Index
from benchmarks.stands import NO_CACHE, OURS, PLAIN, STALE, TITLES, Asked, Result, Stand
from benchmarks.timing import print_table
from tests.servers import fetch
from tests.support import program

ORIGIN_SECONDS = 0.15
EARLIER_INSTALLS = 10
PROJECTS = {
    "pip": ("moto", "flask", "distributed", "cfn-lint"),
    "npm": ("koa", "express", "mocha", "eslint"),
}
ROWS = {
    "pip": "pip",
    "npm": "npm",
    "npm-cores": "npm, as on eight cores",
    "pip-farm": "pip, build farm",
    "npm-farm": "npm, build farm",
}
CONTENDERS = (PLAIN, STALE, OURS)


def main() -> None:
    options = stands.options_of(__doc__, ROWS, CONTENDERS)
    rows = options.row or (list(PROJECTS) if options.quick else list(ROWS))
    contenders = options.contender or ((PLAIN, OURS) if options.quick else CONTENDERS)
    chance, index = random.Random(options.seed), Index()
    projects = {
        manager: names[: 1 if options.quick else None]
        for manager, names in PROJECTS.items()
        if any(row.startswith(manager) for row in rows)
    }
    results = {key: Result() for key in product(rows, contenders)}
    wall: Counter[tuple[str, str]] = Counter()
    with stands.workplace(options) as (folder, running):
        recorded = record(index, projects)
        model = stands.trained(recurring(recorded, chance), folder, "earlier")
        stood = [Stand(running, name, index.answer, ORIGIN_SECONDS, model) for name in contenders]
        stands.at_their_times([job for stand in stood for job in replay(stand, recorded)])
        for stand in stood:
            stand.take()
        order = list(turns(rows, projects, chance))

        def install_through(lane: list[Stand]) -> None:
            for stand, (client, (row, together)) in product(lane, enumerate(order, 100)):
                stand.expire()
                jobs = [partial(install, row, project, stand.url(client)) for project in together]
                wall[row, stand.name] += max(stands.at_their_times([(0, job) for job in jobs]))
                results[row, stand.name] += stand.take()[1]

        lanes = [[stand for stand in stood if (stand.name == PLAIN) is plain] for plain in (True, False)]
        stands.at_their_times([(0, partial(install_through, lane)) for lane in lanes])
        if PLAIN in contenders:
            shutil.copy(stood[contenders.index(PLAIN)].cache.log, folder / "installs.log")
    report(results, wall, projects)


def turns(rows: list[str], projects: dict, chance: random.Random) -> Iterator[tuple[str, list[str]]]:
    """Each row, with the projects that are installed at once."""
    for row in rows:
        names = chance.sample(projects[row[:3]], len(projects[row[:3]]))
        yield from [(row, names)] if row.endswith("farm") else ((row, [name]) for name in names)


def install(row: str, project: str, url: str) -> float:
    """The seconds that it takes, with no settings but ours and no other registry."""
    with tempfile.TemporaryDirectory() as home:
        if row.startswith("pip"):
            command = [sys.executable, "-m", "pip", "install", project, "--index-url", f"{url}/simple/"]
            command += ["--target", "site", "--no-cache-dir", "--no-compile", "--disable-pip-version-check"]
            command += ["--quiet", "--no-warn-conflicts"]
        else:
            Path(home, "package.json").write_text("{}")
            command = [program("npm"), "install", project, f"--registry={url}/", "--globalconfig=none"]
            command += ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
            command += ["--replace-registry-host=always"]  # so that tarballs come from this client's address
        environment = {"PATH": os.environ["PATH"], "HOME": home, "PIP_CONFIG_FILE": os.devnull}
        if row == "npm-cores":
            Path(home, "cores.js").write_text('require("os").availableParallelism = () => 8')
            environment["NODE_OPTIONS"] = "--require ./cores.js"
        began = time.perf_counter()
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{row} failed to install {project}:\n{done.stderr}")
        return time.perf_counter() - began


def record(index: Index, projects: dict) -> list[Asked]:
    """The requests of one install of each project, each by a client of its own, with times from its start."""
    installs = [(manager, project) for manager, names in projects.items() for project in names]
    with ExitStack() as running:
        stand = Stand(running, NO_CACHE, index.answer, ORIGIN_SECONDS, None)
        stands.at_their_times(
            [(0.5 * n, partial(install, *one, stand.url(1 + n))) for n, one in enumerate(installs)]
        )
        asked = stand.take()[0]
    starts = {one.client: one.began for one in sorted(asked, key=lambda one: -one.began)}
    return [one._replace(ended=one.ended - starts[one.client]) for one in asked]


def recurring(recorded: list[Asked], chance: random.Random) -> Iterator[Asked]:
    clients = sorted({one.client for one in recorded})
    for machine, client in enumerate(clients * EARLIER_INSTALLS, 1):
        start = time.time() - chance.uniform(3600, 7 * 86400)
        for one in recorded:
            if one.client == client:
                yield one._replace(ended=start + one.ended, client=machine)


def replay(stand: Stand, recorded: list[Asked]) -> Iterator[tuple[float, partial]]:
    for one in recorded:
        headers = {"User-Agent": one.agent, "Accept": one.accept, "Accept-Encoding": one.encodings}
        yield one.began, partial(fetch, stand.url(one.client) + one.url, headers)


def report(results: dict[tuple[str, str], Result], wall: Counter, projects: dict) -> None:
    figures = ("waited", "origin_requests", "misses")
    lines = [
        (
            ROWS[row],
            TITLES[contender],
            f"{result.requests:,}",
            *(result.against(results.get((row, PLAIN)), figure) for figure in figures),
            f"{result.stale:,}",
            f"{wall[row, contender]:.1f} s",
        )
        for (row, contender), result in results.items()
    ]
    headings = ["client", "cache", "requests", "waited", "origin requests", "misses", "stale", "wall time"]
    print_table(f"Installs after the copies expired, index {1000 * ORIGIN_SECONDS:.0f} ms", headings, lines)
    names = ", ".join(name for names in projects.values() for name in names)
    print(
        f"\nThe model had learned from {EARLIER_INSTALLS + 1} repeats of an earlier install of each: {names}."
    )


if __name__ == "__main__":
    main()
