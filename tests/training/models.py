"""Making models without the slow fitting, and comparing all that they count."""

import gzip
from contextlib import closing
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import polars as pl
from polars.testing import assert_frame_equal

from forefetch.training.engine import LocalEngine, no_progress
from forefetch.training.learning import count_logs
from forefetch.training.settings import TrainSettings

EXACT = {"prune": False, "by_behaviour": False, "half_life": "off"}
EXACT_FLAGS = ["--no-prune", "--no-by-behaviour", "--half-life", "off"]
DAY = 86400
_SETTINGS = {setting.name for setting in fields(TrainSettings)}


def counted(log, base=None, **options):
    settings = TrainSettings(**EXACT | {name: options.pop(name) for name in _SETTINGS & options.keys()})
    with closing(LocalEngine(settings, no_progress)) as engine:
        return count_logs(engine, log, settings, base, options)


def updated(logs, base=None, **options):
    for log in logs:
        base = counted(log, base, **options).model
    return base


def tables(model):
    for tally in ("facts", "sequences", "clicks", "habits", "variables"):
        for name, value in vars(getattr(model, tally)).items():
            if isinstance(value, pl.DataFrame):
                yield f"{tally}.{name}", value.sort(value.columns)


def assert_same_counts(model, expected):
    assert expected.sequences.objects.height
    for (name, table), (_, wanted) in zip(tables(model), tables(expected), strict=True):
        assert table.height == wanted.height, name
        assert_frame_equal(table, wanted, check_exact=True)


def successes(model):
    return dict(model.facts.frame.select("url", "successes").iter_rows())


def saved(path, lines):
    text = "".join(line + "\n" for line in lines).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
    return path


def cut(lines, folder, parts, suffix=""):
    size = -(-len(lines) // parts)
    return [saved(folder / f"part{n}.log{suffix}", lines[n * size : (n + 1) * size]) for n in range(parts)]


def line(second, url, client="203.0.113.7", status=200):
    time = datetime(2024, 5, 1, tzinfo=UTC) + timedelta(seconds=second)
    return f'{client} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET {url} HTTP/1.1" {status} 512'


def tours(urls, start=0, people=20):
    """Each of some people requests the URLs in turn."""
    return [
        line(start + 60 * person + 5 * step, url, f"203.0.113.{person}")
        for person in range(people)
        for step, url in enumerate(urls)
    ]
