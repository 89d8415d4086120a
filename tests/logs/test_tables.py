"""CSV, JSON and Parquet as people save them, and as `parse` writes them."""

import csv
import gzip
import json
from datetime import timedelta

import polars as pl
import pytest

from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.io import chunks
from forefetch.logs.io.writing import write_batches
from forefetch.logs.reading import as_table, parse, read
from tests.logs.samples import AGENT, BASIC, REFERRER, SAMPLES, TIME, filled, line, read_text, saved
from tests.support import run_cli

HEADER = "time,ip,url,status,bytes,agent\n"
ROW = '2024-03-15 10:20:30,192.0.2.7,/a/b?x=1,200,1512,"one, ""two"""\n'
EXPECTED = BASIC | {"bytes": 1512, "agent": 'one, "two"'}
RECORD = {"time": "2024-03-15T10:20:30Z", "ip": "192.0.2.7", "url": "/a/b?x=1", "status": 200, "bytes": 512}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsep=;\r\n" + (HEADER + ROW * 2).replace(",", ";").replace("; ", ", ").replace("\n", "\r\n"),
        "Access report, March\n,,,,,\n" + HEADER + ROW + ",,,,,\n\n" + HEADER + ROW + "Total,,,,3024,\n",
        (HEADER.upper() + ROW * 2).replace(",", " , ").replace("one ,  ", "one, "),
        (HEADER + ROW * 2).replace("\n", ",,\n"),
        HEADER.replace("\n", ",note\n") + ROW + ROW.replace("\n", ',"two\nmore\nlines"\n'),
        HEADER + ROW.replace("1512", '"1,512"') + ROW.replace("200,1512", '200.0,"1.512,00"'),
        HEADER + ROW.replace("192.0.2.7", '"=""192.0.2.7"""') + ROW.replace("1512", "1.512E+03"),
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    table, _ = read_text(tmp_path, text)
    assert [filled(table, row) for row in range(table.height)] == [EXPECTED] * 2


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("2024-03-15T12:20:30+02:00", {}),
        ("2024-03-15 10:20:30.000 UTC", {}),
        ("2024-03-15 05:20:30 -0500 EST", {}),
        ("2024/03/15 10:20:30", {}),
        ("15.03.2024 11:20:30", {"timezone": "Europe/Berlin"}),
        ("15/03/2024 15:50:30", {"timezone": "+05:30"}),
        ("3/15/24 10:20:30 AM", {}),
        ("15-Mar-2024 10:20:30", {}),
        ("[15/Mar/2024:10:20:30 +0000]", {}),
        ("Mar 15, 2024 @ 10:20:30.000", {}),
        ("Fri, 15 Mar 2024 10:20:30 GMT", {}),
        ("1710498030000", {}),
        ("1710498030000000", {}),
        ("20240315102030", {}),
        ("45366.430902778", {}),
        ("10h20m30 2024-075", {"time_format": "%Hh%Mm%S %Y-%j"}),
    ],
)
def test_spellings_of_a_time(tmp_path, spelling, options):
    assert read_text(tmp_path, f'time,url\n"{spelling}",/\n', **options)[0]["time"][0] == TIME


def test_a_first_column_is_not_taken_for_a_compose_prefix(tmp_path):
    assert read_text(tmp_path, "method | time | url\nPOST | 1710498030 | /\n")[0]["method"][0] == "POST"


def test_day_and_month_are_never_guessed(tmp_path):
    text = "date,time,url\n03/04/2024,12:00:01 AM,/\n"
    with pytest.raises(ForefetchError, match=r"line 2.*03/04/2024.*--time-format dmy"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, time_format="mdy")[0]["time"][0].ctime() == "Mon Mar  4 00:00:01 2024"
    assert read_text(tmp_path, text + "13/04/2024,10:00:00,/\n")[0]["time"][0].month == 4


def test_one_damaged_date_is_neither_guessed_nor_fatal(tmp_path):
    assert read_text(tmp_path, HEADER + ROW * 2 + ROW[3:])[1].skipped["bad time"] == 1


def test_a_time_that_a_spreadsheet_rounded_is_refused(tmp_path):
    with pytest.raises(ForefetchError, match=r"1\.7105E\+12"):
        read_text(tmp_path, "time,url\n1.7105E+12,/\n")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([RECORD] * 3),
        json.dumps([RECORD] * 3, indent=2),
        json.dumps({"count": 3, "data": [RECORD] * 3}, indent=1),
        (json.dumps(RECORD, indent=2) + "\n") * 3,
        f"{json.dumps(RECORD)}\n{json.dumps(RECORD | {'status': '200', 'bytes': 512.0})}\n"
        f'{{"url": broken}}\n{{"url":"/"}}{{}}\n[1]\n{{"msg": "started"}}\n  {json.dumps(RECORD)},',
        "\n".join(json.dumps(RECORD)[:-1] + end for end in (",}", ',"rt":NaN}', ',"rt":-,"a":,"b":1}')),
    ],
    ids=["array", "indented", "envelope", "jq", "mixed", "almost"],
)
def test_json_as_people_save_it(tmp_path, text):
    table, _ = read_text(tmp_path, text)
    assert [filled(table, row) for row in range(table.height)] == [BASIC] * 3


def test_a_json_array_longer_than_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_SIZE", 2**19)
    table, account = read_text(tmp_path, json.dumps([RECORD | {"bytes": n} for n in range(20_000)]))
    assert (table["bytes"].to_list(), account.skipped) == (list(range(20_000)), {})


def test_a_rare_json_key_is_not_missed(tmp_path):
    records = [RECORD] * 777 + [RECORD | {"referer": REFERRER}] + [RECORD] * 222
    assert read_text(tmp_path, "\n".join(map(json.dumps, records)))[0]["referrer"][777] == REFERRER


def test_fields_with_unusual_names(tmp_path):
    text = json.dumps({"at": 1710498030, "url": "/wrong", "hit": {"target": "/right"}, "took": 250})
    table, _ = read_text(tmp_path, text, field=["time=at", "url=hit.target", "duration_ms=took"])
    assert table.select("time", "url", "duration").row(0) == (TIME, "/right", 0.25)
    with pytest.raises(ForefetchError, match="no field 'whom'"):
        read(tmp_path, field={"time": "at", "client": "whom"})


def test_parquet_and_frames_with_the_usual_names(tmp_path):
    record = RECORD | {"time": TIME.replace(tzinfo=None), "latency": timedelta(seconds=1)}
    frame = pl.DataFrame([record | {"headers": {"user-agent": AGENT}}])
    frame.write_parquet(path := tmp_path / "log[1].bin")
    for table in read(path), read_text(tmp_path, gzip.compress(path.read_bytes()))[0], as_table(frame):
        assert filled(table) == BASIC | {"agent": AGENT, "duration": 1.0}


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("text", [SAMPLES["labelled"][2] + "\n" + line(referrer="=1+1"), "1 2\n3\n"])
def test_what_parse_writes_reads_back_the_same(tmp_path, ending, text):
    log, out = saved(tmp_path, text), tmp_path / f"table.{ending}"
    assert parse(log, out).requests == read(out).height
    assert read(out).equals(read(log))


def test_csv_output_holds_no_formula(tmp_path):
    referrers = ["=cmd|x", "+1", "-2+3", "@SUM(A1)", "\t=1", "'=kept", "a;=1"]
    parse(saved(tmp_path, "".join(line(referrer=text) for text in referrers)), out := tmp_path / "out.csv")
    cells = [row["referrer"] for row in csv.DictReader(out.read_text().splitlines())]
    assert cells == [f"'{text}" for text in referrers[:-1]] + ["a;=1"]
    assert '"a;=1"' in out.read_text()
    assert read(out)["referrer"].to_list() == referrers


def test_a_failure_leaves_the_old_table_and_the_log_alone(tmp_path):
    parse(saved(tmp_path, line()), out := tmp_path / "out.csv")
    log, table = saved(tmp_path, gzip.compress(line().encode())[:-4]), out.read_text()
    with pytest.raises(ForefetchError, match="truncated"):
        parse(log, out)
    with pytest.raises(UsageError, match="one of the inputs"):
        parse(tmp_path, out)
    with pytest.raises(UsageError, match="must end in"):
        parse(log, tmp_path / "out.xlsx")
    assert (out.read_text(), set(tmp_path.iterdir())) == (table, {log, out})


def test_the_command_reads_standard_input_without_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_cli("parse", "-", "--out", tmp_path / "t.parquet", "--json", input=line() + "junk\n")
    summary = {"format": "combined", "lines": 2, "requests": 1, "skipped": {"unrecognised": 1}}
    assert json.loads(done.stdout).items() >= summary.items()
    assert "polars" in done.stderr
    assert "numba" not in done.stderr


def test_the_command_shows_examples_as_text(tmp_path):
    done = run_cli("parse", saved(tmp_path, line() + "\x1b[2Jjunk\n"))
    assert "1 requests in 2 lines (combined)" in done.stdout
    assert "\\x1b[2Jjunk" in done.stdout


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"method": " GET ", "url": "/a/b?x=1 "}, {}),
        ({"agent": f'"{AGENT}"', "referrer": '"-"'}, {"agent": AGENT}),
        ({"url": "/index.php", "request": "GET /a/b?x=1 HTTP/1.1"}, {}),
        ({"url": "www.example.com/a/b?x=1"}, {"host": "www.example.com"}),
        ({"hostname": "pod-1", "req": {"headers": {"host": "example.com"}}}, {"host": "example.com"}),
        ({"request": {"headers": {"content-type": "application/json"}}}, {}),
        ({"responseTime": 250}, {"duration": 0.25}),
    ],
)
def test_records_as_applications_and_shippers_write_them(tmp_path, more, expected):
    assert filled(read_text(tmp_path, json.dumps(RECORD | more))[0]) == BASIC | expected


def test_a_whole_number_among_fractions_of_a_second_is_seconds(tmp_path):
    text = "".join(json.dumps(RECORD | {"timeTaken": taken}) + "\n" for taken in (0.25, 2.0))
    assert read_text(tmp_path, text)[0]["duration"].to_list() == [0.25, 2.0]


def test_a_frame_may_have_missing_values_but_not_broken_text():
    frame = pl.DataFrame([RECORD | {"status": None, "bytes": float("nan")}])
    assert as_table(frame).select("status", "bytes").row(0) == (200, None)
    with pytest.raises(UsageError, match="frame cannot be used"):
        as_table(frame.with_columns(url=b"/\xff"))


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_tags_survive_in_our_own_table_and_a_table_without_them_still_opens(tmp_path, ending):
    tagged = line().rstrip() + r' rt=45.000 speculation_tags="\x22forefetch-eager\x22, null"' + "\n"
    table, out = read_text(tmp_path, tagged)[0], tmp_path / f"table.{ending}"
    assert table["tags"].item() == '"forefetch-eager", null'
    write_batches(iter([table]), out)
    assert read(out).equals(table)
    older = table.drop("tags")
    {"parquet": older.write_parquet, "csv": older.write_csv, "jsonl": older.write_ndjson}[ending](out)
    assert read(out).equals(table.with_columns(tags=pl.lit(None, pl.String)))


def test_a_log_shippers_tags_are_not_a_prefetchs(tmp_path):
    record = RECORD | {"purpose": "prefetch", "tags": ["forefetch-eager"]}
    assert read_text(tmp_path, json.dumps(record) + "\n")[0]["tags"].item() is None
