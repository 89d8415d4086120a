"""A scripted Android app that makes three calls on each new id, behind a 150 ms origin.

It asks for an item, then for its reviews and for related items, each call after the last one's answer. In
some rows a person's pause follows the first call. No id is asked for twice, so a plain cache always misses,
and missing the first call alone is 0.33x. The model is trained on a log of earlier users, who saw other ids.
"""

import random
import re
import time
import uuid
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from benchmarks import stands
from benchmarks.stands import OURS, PLAIN, TITLES, Asked, Stand
from benchmarks.timing import print_table
from tests.proxy.rig import Call
from tests.servers import fetch

AGENT = "okhttp/4.12.0"
ORIGIN_SECONDS = 0.15
CALLS = ("/api/v1/items/{}", "/api/v1/items/{}/reviews", "/api/v1/items/{}/related")
EARLIER_USERS, ITEMS_EACH = 100, 4

_BODY = b'{"text": "%s"}' % (b"x" * 2000)


class Row(NamedTuple):
    title: str
    uuids: bool
    pauses: bool


ROWS = {
    "numeric": Row("numeric ids, with a pause", uuids=False, pauses=True),
    "numeric-at-once": Row("numeric ids, back to back", uuids=False, pauses=False),
    "uuid": Row("UUIDs, with a pause", uuids=True, pauses=True),
    "uuid-at-once": Row("UUIDs, back to back", uuids=True, pauses=False),
}

Script = list[tuple[str, float]]  # each call, and the pause after it


def main() -> None:
    options = stands.options_of(__doc__, ROWS, (PLAIN, OURS))
    users, seconds = (20, 4) if options.quick else (150, 90)
    with stands.workplace(options) as (folder, running):
        stood, jobs = {}, []
        for name in options.row or ROWS:
            chance = random.Random(f"{name} {options.seed}")
            scripts, items = scripts_of(ROWS[name], EARLIER_USERS + users, chance)
            model = stands.trained(logged(scripts[:EARLIER_USERS], chance), folder, f"earlier-{name}")
            starts = [chance.uniform(0, seconds) for _ in range(users)]
            for contender in options.contender or (PLAIN, OURS):
                stand = Stand(running, contender, partial(answer, items), ORIGIN_SECONDS, model)
                stood[name, contender] = stand
                for client, (script, at) in enumerate(zip(scripts[EARLIER_USERS:], starts, strict=True), 1):
                    jobs.append((at, partial(use, stand.url(client), script)))
        stands.at_their_times(jobs)
        results = {key: stand.take()[1] for key, stand in stood.items()}
    figures = ("misses", "origin_requests", "waited")
    lines = [
        [
            ROWS[name].title,
            TITLES[contender],
            *(result.against(results.get((name, PLAIN)), f) for f in figures),
        ]
        for (name, contender), result in results.items()
    ]
    title = f"An app: {users} users with {ITEMS_EACH} new ids each, origin {1000 * ORIGIN_SECONDS:.0f} ms"
    print_table(title, ["calls", "cache", "misses", "origin requests", "waited"], lines)
    print(f"\nThe model had learned from {EARLIER_USERS} users, who saw {ITEMS_EACH} other ids each.")


def scripts_of(row: Row, users: int, chance: random.Random) -> tuple[list[Script], set[str]]:
    """What each user does, and all the ids."""
    numbers = chance.sample(range(100_000, 1_000_000), users * ITEMS_EACH)
    ids = [str(uuid.UUID(int=chance.getrandbits(128), version=4) if row.uuids else n) for n in numbers]
    scripts: list[Script] = [[] for _ in range(users)]
    for place, item in enumerate(ids):
        pauses = (chance.uniform(0.5, 2) * row.pauses, 0, chance.uniform(0.5, 2))
        scripts[place % users] += zip((call.format(item) for call in CALLS), pauses, strict=True)
    return scripts, set(ids)


def logged(scripts: list[Script], chance: random.Random) -> Iterator[Asked]:
    for client, script in enumerate(scripts, 1):
        now = time.time() - chance.uniform(3600, 86400)
        for url, pause in script:
            yield Asked(now, ORIGIN_SECONDS, client, url, 200, len(_BODY), AGENT)
            now += ORIGIN_SECONDS + pause


def answer(items: set[str], call: Call) -> tuple[bytes, dict[str, str]] | None:
    found = re.fullmatch(r"/api/v1/items/([^/]+)(?:/reviews|/related)?", call.target)
    headers = {"Content-Type": "application/json", "Cache-Control": "max-age=600"}
    return (_BODY, headers) if found and found[1] in items else None


def use(url: str, script: Script) -> None:
    for call, pause in script:
        if fetch(url + call, {"User-Agent": AGENT, "Accept-Encoding": "gzip"}).body != _BODY:
            raise RuntimeError(f"{call} got a wrong answer.")
        time.sleep(pause)


if __name__ == "__main__":
    main()
