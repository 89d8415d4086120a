"""Many small files are parsed together, and must give what they would give one by one."""

import gzip
import json

import polars as pl
import pytest

import forefetch
from forefetch.errors import ForefetchError
from forefetch.logs.io import chunks
from forefetch.logs.parsing.parser import LogParser
from forefetch.logs.reading import read_counted
from tests.logs.samples import SAMPLES, line, numbered, saved


def both_ways(folder, monkeypatch, **options):
    together = read_counted(folder, **options)
    monkeypatch.setattr("forefetch.logs.ordering._SMALL_BYTES", 0)
    alone = read_counted(folder, **options)
    assert together[0].equals(alone[0])
    assert together[1] == alone[1]
    return together


def test_a_folder_of_every_format(tmp_path, monkeypatch):
    # Which side of the brackets is the peer shows better in several files than in one.
    samples = [sample for name, sample in SAMPLES.items() if name != "peer-in-brackets"]
    for number, (_, header, text, _) in enumerate(samples):
        for copy in range(2):
            own = text.replace("192.0.2.7", f"192.0.{number}.{copy}")
            saved(tmp_path, f"{header}{own}\n{own}\n", f"{number}-{copy}.log")
    assert both_ways(tmp_path, monkeypatch)[0].height == 4 * len(samples)


@pytest.mark.parametrize("options", [{}, {"exclude": "7$", "since": "2024-03-15T00:00:05"}])
def test_odd_files_among_them(tmp_path, monkeypatch, options):
    contents = [
        numbered(0, 10),
        numbered(10, 12) + "a message\n\n" + numbered(12, 20),
        numbered(15, 30),
        numbered(15, 30),
        numbered(30, 40).replace("\n", "\r\n"),
        numbered(40, 50) + line("/half", 50)[:70],
        "\0\0\0\0\0" + numbered(50, 60),
        "",
        numbered(60, 70),
    ]
    for number, content in enumerate(contents):
        saved(tmp_path, gzip.compress(content.encode()), f"{9 - number}.gz")
    table, account = both_ways(tmp_path, monkeypatch, **options)
    assert table.height == (58 if options else 70)
    example = account.examples["unrecognised"]
    assert (example.file, example.line) == (str(tmp_path / "8.gz"), 3)


def test_tables_with_other_columns_and_json_arrays(tmp_path, monkeypatch):
    for second in range(3):
        time = f"2024-03-15T10:20:0{second}Z"
        saved(tmp_path, f"time,url,referrer\n{time},/a,/b\n", f"a{second}.csv")
        saved(tmp_path, f"time,referrer,url\n{time},/c,/a\n", f"b{second}.csv")
        saved(tmp_path, json.dumps([{"time": time, "url": "/a"}] * 2), f"{second}.json")
    assert both_ways(tmp_path, monkeypatch)[0]["url"].to_list() == ["/a"] * 12


def test_an_error_names_its_own_file(tmp_path):
    for name, later in (("a.csv", "2024-03-15"), ("b.csv", "03/04/2024")):
        rows = ["2024-03-15 10:00:00,/" + name] * 6 + [f"{later} 10:00:00,/b"] * 30_000
        saved(tmp_path, "\n".join(["time,url", *rows[: 7 if name == "a.csv" else 20_000], ""]), name)
    with pytest.raises(ForefetchError, match=r"b\.csv, line 8"):
        read_counted(tmp_path)


def test_the_number_of_parses_does_not_follow_the_number_of_files(tmp_path, monkeypatch):
    for number in range(300):
        saved(tmp_path, numbered(number * 3, number * 3 + 3), f"{number}.log")
    parses, parse = [], LogParser.parse
    monkeypatch.setattr(LogParser, "parse", lambda *given: parses.append(1) or parse(*given))
    assert read_counted(tmp_path)[0]["url"].equals(pl.Series([f"/{number}" for number in range(900)]))
    assert len(parses) <= 3


def test_an_update_reads_only_the_new_files_and_lines(tmp_path):
    logs, out = tmp_path / "logs", tmp_path / "model.ff"
    for step in range(1, 4):
        for number in range(4 * step):
            saved(logs, numbered(number * 10, number * 10 + 3 + step), f"{number}.log")
        model = forefetch.train(logs, out, update=True, keep_bots=True, half_life="off")
    assert model.facts.frame["successes"].to_list() == [1] * 12 * 6


def test_a_block_of_blank_lines_is_cut_into_bounded_chunks():
    sizes = [chunk.lines.height for chunk in chunks.chunks([b"\n" * 2**20])]
    assert (sum(sizes), max(sizes) <= 250_000) == (2**20, True)
