"""Small request tables with a known answer."""

import random
import uuid

from tests.traffic.building import hit, reader, table


def client(number):
    return f"198.18.{number // 250}.{number % 250 + 1}"


def tour(pages=("/", "/a", "/b"), people=250, **fields):
    """Everyone takes the same way, so prefetching is sure to pay."""
    return [row for n in range(people) for row in reader(n * 100, pages, client(n), **fields)]


def scattered(people=1200, ways=40):
    """No way out of the home page is likely."""
    return [row for n in range(people) for row in reader(n * 100, ["/", f"/page-{n % ways}"], client(n))]


def deployed(people=200, beacon=False):
    """Every browser prefetches /a, and every fourth person goes on to it."""
    rows = []
    for n in range(people):
        time, who = n * 100, client(n)
        rows += [*reader(time, ["/"], who), hit(time + 2, "/a", "/", who, purpose="prefetch")]
        if n % 4 == 0:
            rows.append(hit(time + 20, "/.forefetch/used?url=%2Fa" if beacon else "/a.png", "/a", who))
    return table(*rows)


def behind_a_cache(lifetime=60, people=600, pause=15):
    """The tour, logged by a cache that keeps everything for so long; with 0, pictures alone for a minute."""
    rows = [row for n in range(people) for row in reader(n * pause, ["/", "/a", "/b"], client(n), pause=3)]
    fetched = {}
    for row in sorted(rows, key=lambda row: row["time"]):
        kept = lifetime or 60 * row["url"].endswith(".png")
        fresh = row["time"] - fetched.get(row["url"], 0) < kept
        row |= {
            "cache_status": "HIT" if fresh else "MISS" if kept else "BYPASS",
            "duration": 0.4 * (not fresh),
        }
        fetched |= {} if fresh else {row["url"]: row["time"]}
    return table(*rows)


def write_log(path, rows):
    """The requests as a file of JSON lines."""
    table(*rows).write_ndjson(path)
    return path


def viewers(people=40, segments=40, agent="Lavf/59.27.100", **fields):
    """Each plays a video of their own, under a random id."""
    chance, rows = random.Random(1), []
    for n in range(people):
        video, who = f"/videos/{uuid.UUID(int=chance.getrandbits(128), version=4)}", f"198.19.0.{n + 1}"
        urls = [f"{video}/index.m3u8", *(f"{video}/seg-{number}.m4s" for number in range(1, segments + 1))]
        sent = {"status": 206, "agent": agent} | fields
        rows += [hit(n * 600 + 2 * step, url, None, who, **sent) for step, url in enumerate(urls)]
    return rows


def installs(count=60, machines=60, **fields):
    """The same wheel and twenty index pages, an install every half hour."""
    urls = [f"/simple/tea-{letter}/" for letter in "abcdefghijklmnopqrst"]
    urls.insert(0, f"/packages/9b/ff/{'0c8f56fa54' * 6}/tea-1.0-py3-none-any.whl")
    return [
        hit(n * 1800 + step, url, None, client(n % machines), agent="pip/24.0", **fields)
        for n in range(count)
        for step, url in enumerate(urls)
    ]


def through_a_forward_proxy(users=12, rounds=4):
    """Named users who each read the same pages of twelve sites, too seldom for a copy to last."""
    hosts = [f"www.site{n}.example" for n in range(12)]
    return [
        row
        for turn in range(users * rounds)
        for n, host in enumerate(hosts)
        for row in reader(
            turn * 3600 + n * 99,
            ["/", "/a", "/b"],
            f"10.0.0.{turn % users}",
            site=f"http://{host}",
            host=host,
            user=f"u{turn % users}",
        )
    ]


def seldom_read(pages=40, readers=1500):
    """Each reads one page, by chance, and a page is read about every twenty minutes."""
    chance = random.Random(1)
    return [hit(n * 30, f"/page-{chance.randrange(pages)}", None, client(n)) for n in range(readers)]
