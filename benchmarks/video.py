"""Real ffmpeg watching a long-tail library of HLS and DASH videos with random ids, behind a 300 ms origin.

Viewers choose a video by Zipf's law, a layout and a quality, and a third of them leave early. They play at
twice real time, so a segment lasts a second. Every contender gets the same viewers at the same moments.

The model is trained on a log of earlier viewers of other videos. Their requests are those that ffmpeg made in
one recorded viewing of each layout and quality, cut to each video's length and set to the same pace.

The quick run has the first row alone, with fewer viewers, who play faster and leave within 60 segments. The
misses at a video's start weigh more in it, and a log's whole seconds are too coarse for `simulate`.
"""

import random
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import forefetch
from benchmarks import stands
from benchmarks.stands import NO_CACHE, OURS, PLAIN, WARMER, Asked, Result, Stand
from benchmarks.timing import print_table
from benchmarks.video_library import LONGEST, MANIFESTS, QUALITIES, SEGMENT_SECONDS, Library
from forefetch.traffic.prepare import prepare
from tests.servers import open_folder
from tests.support import program

ORIGIN_SECONDS = 0.3
VIDEOS, EARLIER_VIEWERS = 500, 100
RULE = "rule"
TITLES = stands.TITLES | {RULE: "nginx, next-segment rule"}


class Row(NamedTuple):
    title: str
    viewers: int = 6
    layouts: tuple[str, ...] = ("hls", "dash")
    paced: bool = True
    one_address: bool = False
    contenders: tuple[str, ...] = (PLAIN, RULE, OURS)


ROWS = {
    "main": Row("HLS and DASH", viewers=10, contenders=(PLAIN, RULE, OURS, WARMER)),
    "unpaced": Row("ffmpeg unpaced", paced=False),
    "one-address": Row("all behind one address", one_address=True),
    "time": Row("DASH with `$Time$` names", layouts=("dash-time",)),
}


class Viewer(NamedTuple):
    video: str
    layout: str
    quality: int
    leaves_after: int | None = None  # segments


def main() -> None:
    options = stands.options_of(__doc__, ROWS, ROWS["main"].contenders)
    rows = {name: ROWS[name] for name in options.row or (["main"] if options.quick else ROWS)}
    pace, most = (0.4, 60) if options.quick else (1.0, LONGEST)
    with stands.workplace(options) as (folder, running):
        library = Library(running.enter_context(open_folder()))
        models, stood, jobs = {}, {}, []
        for name, row in rows.items():
            if row.layouts not in models:
                earlier = earlier_traffic(
                    library, row.layouts, pace, random.Random(f"earlier {options.seed}")
                )
                models[row.layouts] = stands.trained(earlier, folder, "-".join(["earlier", *row.layouts]))
            chance = random.Random(f"{name} {options.seed}")
            audience = viewers(library, row.layouts, 6 if options.quick else row.viewers, most, chance)
            starts = [chance.uniform(0, 3 if options.quick else 15) for _ in audience]
            for contender in options.contender or row.contenders:
                rule = next_segment_rule(library, row.layouts) if contender == RULE else ("", "")
                stand = Stand(running, contender, library.answer, ORIGIN_SECONDS, models[row.layouts], rule)
                stood[name, contender] = stand
                for client, (viewer, at) in enumerate(zip(audience, starts, strict=True), 1):
                    url = stand.url(1 if row.one_address else client)
                    jobs.append((at, partial(watch, url, viewer, pace * row.paced)))
        stands.at_their_times(jobs)
        results = {key: stand.take()[1] for key, stand in stood.items()}
        for (name, contender), stand in stood.items():
            if contender != OURS:
                shutil.copy(stand.cache.log, folder / f"{name}-{contender}.log")
        running.close()
        foretold = {}
        if ("main", PLAIN) in results and len(results) > 1:
            foretold = forecasts(
                models[ROWS["main"].layouts].with_suffix(".log"), folder / f"main-{PLAIN}.log"
            )
    report(results, foretold, pace)


def viewers(
    library: Library, layouts: tuple[str, ...], count: int, most: int, chance: random.Random
) -> list[Viewer]:
    """Viewers of videos that are new to the library."""
    videos = [library.add(chance) for _ in range(VIDEOS)]
    found = []
    for place, video in enumerate(chance.choices(videos, [1 / n for n in range(1, VIDEOS + 1)], k=count)):
        length = library.lengths[video]
        watched = min(most, chance.randint(5, length) if chance.random() < 1 / 3 else length)
        layout, quality = layouts[place % len(layouts)], chance.randrange(len(QUALITIES))
        found.append(Viewer(video, layout, quality, watched if watched < length else None))
    return found


def watch(url: str, viewer: Viewer, pace: float) -> None:
    """`pace` is the seconds in which a segment is played, or 0 for no waiting."""
    command = [program("ffmpeg"), "-v", "error", "-nostdin"]
    command += ["-readrate", str(SEGMENT_SECONDS / pace)] if pace else []
    command += ["-i", f"{url}/videos/{viewer.video}/{MANIFESTS[viewer.layout]}"]
    command += ["-t", str(viewer.leaves_after * SEGMENT_SECONDS)] if viewer.leaves_after else []
    command += ["-map", f"0:v:{viewer.quality}", "-map", "0:a:0", "-c", "copy", "-f", "null", "-"]
    done = subprocess.run(command, capture_output=True, text=True, env={}, check=False)
    if done.returncode:
        raise RuntimeError(f"ffmpeg failed:\n{done.stderr}")


def earlier_traffic(
    library: Library, layouts: tuple[str, ...], pace: float, chance: random.Random
) -> Iterator[Asked]:
    sample, recorded = library.add(chance, LONGEST), {}
    with ExitStack() as running:
        stand = Stand(running, NO_CACHE, library.answer, 0, None)
        for layout in layouts:
            for quality in range(len(QUALITIES)):
                watch(stand.url(1), Viewer(sample, layout, quality), 0)
                recorded[layout, quality] = stand.take()[0]
    for client, viewer in enumerate(viewers(library, layouts, EARLIER_VIEWERS, LONGEST, chance), 1):
        now = start = time.time() - chance.uniform(3600, 86400)
        for one in recorded[viewer.layout, viewer.quality]:
            name = one.url.split("/", 3)[3]
            number = library.numbers.get(name, 0)
            if one.status >= 400 or number > (viewer.leaves_after or library.lengths[viewer.video]):
                continue
            # Playing begins once the manifests and the first segments have come, one after another.
            start += ORIGIN_SECONDS * (number <= 1)
            now = max(now + 0.001, start + max(0, number - 1) * pace)
            yield one._replace(ended=now, client=client, url=f"/videos/{viewer.video}/{name}")


def next_segment_rule(library: Library, layouts: tuple[str, ...]) -> tuple[str, str]:
    """nginx mirrors each request for a segment as one for the next. It cannot add, so a map does."""
    pairs = " ".join(f"{a} {b};" for layout in layouts for a, b in library.successors(layout).items())
    maps = f"""
        map_hash_bucket_size 128;
        map $request_uri $video {{ ~^(/videos/[^/]+/) $1; }}
        map $request_uri $segment {{ ~^/videos/[^/]+/(.*) $1; }}
        map $segment $following {{ {pairs} }}"""
    site = """
        mirror /following;
        location = /following {
            internal;
            if ($following = "") { return 204; }
            proxy_cache_key $video$following; proxy_pass $origin$video$following;
        }"""
    return maps, site


def forecasts(earlier: Path, live: Path) -> dict[str, Result]:
    """What `simulate` says of each contender, from plain nginx's log."""
    policies = {PLAIN: "lru", OURS: "forefetch", WARMER: "warmer"}
    runs = forefetch.simulate(
        [earlier, live],
        list(policies.values()),
        "1000GB",
        train=prepare(earlier).requests.height,
        origin=forefetch.Origin(latency=ORIGIN_SECONDS),
    ).runs
    return {
        contender: Result(run["requests"], run["misses"], origin_requests=run["origin_requests"])
        for contender, run in zip(policies, runs.to_dicts(), strict=True)
    }


def report(results: dict[tuple[str, str], Result], foretold: dict[str, Result], pace: float) -> None:
    lines = []
    for (name, contender), result in results.items():
        cells = [ROWS[name].title, TITLES[contender], f"{result.requests:,}"]
        forecast = foretold.get(contender) if name == "main" else None
        for figure in ("misses", "origin_requests"):
            cells.append(result.against(results.get((name, PLAIN)), figure))
            cells.append(forecast.against(foretold[PLAIN], figure) if forecast else "")
        lines.append([*cells, result.against(results.get((name, PLAIN)), "waited")])
    headings = ["viewers", "cache", "requests", "misses", "foretold", "origin requests", "foretold", "waited"]
    print_table(f"Video: a segment every {pace} s, origin {1000 * ORIGIN_SECONDS:.0f} ms", headings, lines)
    print(f"\nThe model had learned from {EARLIER_VIEWERS} viewers of other videos.")


if __name__ == "__main__":
    main()
