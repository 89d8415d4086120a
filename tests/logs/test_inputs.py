import bz2
import gzip
import lzma
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.io import chunks
from forefetch.logs.io.bookmarks import BOOKMARKS, Bookmarks
from forefetch.logs.io.sources import zstd
from forefetch.logs.options import read_options
from forefetch.logs.parsing.line_parser import LineParser
from forefetch.logs.reading import batches, read, read_counted
from tests.logs.samples import COMBINED, COMMON, SAMPLES, filled, line, numbered, read_text, saved

COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


def numbers(table):
    return [int(url[1:]) for url in table["url"]]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_SIZE", 2**16)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_archives_are_known_by_content_and_may_be_joined(tmp_path, compress):
    table, _ = read_text(tmp_path, compress(numbered(0, 3).encode()) + compress(numbered(3, 5).encode()))
    assert numbers(table) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_truncated_or_damaged_archive_is_an_error_even_in_a_folder(tmp_path, compress):
    archive = compress(numbered(0, 900).encode())
    saved(tmp_path, line(), "good.log")
    for broken in (archive[:-9], archive[:40] + bytes(60) + archive[100:]):
        saved(tmp_path, broken, "old.z")
        with pytest.raises(ForefetchError, match=r"old\.z"):
            read(tmp_path)


@pytest.mark.parametrize("name", ["old.gz", "old.bz2", "old.xz", "old.zst.1"])
def test_an_archive_with_a_damaged_header_is_an_error_even_in_a_folder(tmp_path, name):
    archive = COMPRESSORS["gbxz".index(name[4])](numbered(0, 900).encode())
    saved(tmp_path, line(), "good.log")
    for broken in (b"??" + archive[2:], archive[20:], bytes(512) + archive[512:], bytes(len(archive))):
        saved(tmp_path, broken, name)
        with pytest.raises(ForefetchError, match=f"{name} is a damaged archive"):
            read(tmp_path)


def test_a_damaged_error_log_is_passed_over(tmp_path):
    saved(tmp_path, numbered(0, 2), "access.log")
    saved(tmp_path, bytes(500), "error.log.3.gz")
    assert numbers(read(tmp_path)) == [0, 1]


def test_an_archives_name_alone_makes_no_file_damaged(tmp_path):
    saved(tmp_path, numbered(0, 2), "unpacked.gz")
    saved(tmp_path, gzip.compress(bytes(range(256)) * 9), "wtmp.1.gz")
    saved(tmp_path, "", "empty.gz")
    read(saved(tmp_path / ".aside", numbered(2, 4))).write_parquet(tmp_path / "table.parquet.gz")
    assert numbers(read(tmp_path)) == [0, 1, 2, 3]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_ends_marks_holes_and_stray_bytes(tmp_path, ending):
    text = numbered(0, 3).replace("\n", ending).encode().replace(b"Linux", b"Lin\xffux")
    table, account = read_text(tmp_path, b"\xef\xbb\xbf" + text + bytes(2_000_000) + text)
    assert (numbers(table), account.skipped) == ([0, 1, 2] * 2, {})
    assert set(table["client"]) == {"192.0.2.7"}


def test_text_that_starts_like_zlib(tmp_path):
    assert read_text(tmp_path, line(client="x^"))[0]["client"][0] == "x^"


def test_every_line_is_a_request_or_has_a_reason_and_an_example(tmp_path):
    odd = [COMMON.replace("GET /a/b?x=1 HTTP/1.1", request) for request in ("-", "quit", r"\x16\x03 \x01")]
    lines = [*odd, COMBINED, "", "# rotated", "worker exited", COMBINED.replace("15/Mar", "31/Feb")]
    table, account = read_text(tmp_path, "\n".join([*lines, COMBINED[:50] + COMBINED, COMBINED[:-9]]))
    assert (table.height, account.lines, account.skipped["no request"]) == (1, 10, 4)
    assert {reason: example.line for reason, example in account.examples.items()} == {
        "no request": 1,
        "blank": 5,
        "comment or header": 6,
        "unrecognised": 7,
        "bad time": 8,
        "incomplete last line": 10,
    }
    assert account.examples["unrecognised"].text == "worker exited"


def test_half_a_combined_line_is_not_taken_for_a_common_one(tmp_path):
    assert read_text(tmp_path, f"{COMBINED}\n{COMMON[:-1]}")[1].skipped == {"incomplete last line": 1}


def test_a_huge_line_is_skipped_in_bounded_memory(tmp_path):
    pieces = [line("/0").encode(), *[b"x" * 10**6] * 100, b"\n" + line("/1").encode()]
    path = saved(tmp_path, b"".join(map(zstd.compress, pieces)))
    tracemalloc.start()
    table, account = read_counted(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (numbers(table), account.skipped, account.examples["line too long"].line) == (
        [0, 1],
        {"line too long": 1},
        2,
    )
    assert peak < 40e6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (bytes(range(256)) * 9, "is a binary file"),
        (COMMON.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04" + bytes(99), "zip archive"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"\nonce upon a time\n", "(?s)--format.*Line 2 is:.*once upon a time"),
        (b"#Fields: date time cs-uri-stem\n", "holds no requests"),
        (b'{"when":1,"url":"/"}\n', r"--field time=NAME \(it has: when, url\)"),
        (b"time,target\n1,/\n", r"--field url=NAME \(it has: time, target\)"),
        (b"time,url\nnoon,/\n", "line 2 has no time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_requests_gets_a_sentence_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(ForefetchError, match=message) as refusal:
        read_text(tmp_path, content)
    assert "access.log" in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "message"), [("a", "not exist"), ("*.gz", "No file matches"), ("", "no files")]
)
def test_missing_files(tmp_path, name, message):
    with pytest.raises(ForefetchError, match=message):
        read(tmp_path / name)


def test_rotated_files_come_oldest_first_and_once_each(tmp_path, caplog):
    newest = saved(tmp_path, numbered(6, 9), "access.log")
    saved(tmp_path, gzip.compress(numbered(0, 3).encode()), "old/access.log.10.gz")
    saved(tmp_path, numbered(3, 6), "access.log.2")
    saved(tmp_path, "", "empty.log")
    saved(tmp_path, "no requests here\n", "notes.txt")
    (tmp_path / "link").symlink_to(newest)
    table, account = read_counted([newest, tmp_path / "access*", tmp_path, newest])
    assert (numbers(table), len(account.files), len(account.ignored)) == (list(range(9)), 3, 2)
    assert "notes.txt" in caplog.text
    with pytest.raises(ForefetchError, match=r"notes\.txt"):
        read([newest, tmp_path / "notes.txt"])


@pytest.mark.parametrize(
    "spans",
    [[(0, 9), (0, 9)], [(0, 1500), (0, 5)], [(700, 2000), (0, 1500)], [(0, 5), (3, 8), (4, 12), (0, 9)]],
)
def test_overlapping_files_count_each_request_once(tmp_path, small_blocks, spans):
    files = [saved(tmp_path, numbered(*span), f"{n}.log") for n, span in enumerate(spans)]
    table, account = read_counted(files)
    assert numbers(table) == list(range(max(stop for _, stop in spans)))
    assert account.lines == sum(stop - start for start, stop in spans)


def test_requests_that_are_merely_equal_all_count(tmp_path):
    saved(tmp_path, line("/health") + line("/a", 1) * 2, "one.log")
    saved(tmp_path, line("/health") + line("/b", 1), "two.log")
    saved(tmp_path, line("/a", 1) * 2 + line("/c", 2), "next.log")
    assert read(tmp_path).height == 8


def test_remote_locations(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    store = fsspec.filesystem("memory")
    store.pipe({f"/{tmp_path.name}/b.gz": gzip.compress(numbered(0, 2).encode())})
    store.pipe({f"/{tmp_path.name}/a.log": numbered(2, 4).encode()})
    assert numbers(read(f"memory://{tmp_path.name}")) == [0, 1, 2, 3]
    assert numbers(read(f"memory://{tmp_path.name}/*.gz")) == [0, 1]
    with pytest.raises(ForefetchError, match="No file matches"):
        read(f"memory://{tmp_path.name}/none")


def test_batches_are_bounded_and_report_progress(tmp_path, small_blocks):
    path, seen = saved(tmp_path, numbered(0, 2000)), []
    heights = [batch.height for batch in batches(path, progress=lambda *state: seen.append(state))]
    assert (sum(heights), seen[-1]) == (2000, (path.stat().st_size,) * 2)
    assert max(heights) < 600


@pytest.mark.parametrize("sample", ["combined", "iis", "csv"])
def test_a_growing_file_is_taken_up_where_it_was_left(tmp_path, sample):
    _, header, request, expected = SAMPLES[sample]
    text = header + f"{request}\n" * 5

    bookmarks = Bookmarks(BOOKMARKS.to_frame())

    def read_on(content):
        tables = batches(saved(tmp_path, gzip.compress(content.encode())), bookmarks=bookmarks)
        rows = [filled(batch, row) for batch in tables for row in range(batch.height)]
        return rows, bookmarks.moved()["offset"][-1]

    assert read_on(text[:-9]) == ([expected] * 4, len(text) - len(request) - 1)
    assert read_on(text + request + "\n") == ([expected] * 2, len(text + request) + 1)
    assert read_on(text + request + "\n") == ([], len(text + request) + 1)


def test_tailed_lines():
    parser = LineParser(exclude="^/1")
    assert parser.parse([]).is_empty()
    assert parser.parse(["starting", "\udcff"]).is_empty()
    assert numbers(parser.parse([line("/0"), line("/1"), line("/2").strip()])) == [0, 2]
    assert (parser.account.lines, parser.account.format) == (5, "combined")


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"since": "2024-03-15T00:00:02", "until": "2024-03-15 00:00:04"}, [2, 3]),
        ({"since": "2024-03-15 01:00:03", "timezone": "Europe/Paris"}, [3, 4]),
        ({"until": datetime(2024, 3, 15, 0, 0, 1, tzinfo=UTC)}, [0]),
        ({"until": "2024-03-15"}, []),
        ({"include": ["[0-2]", "4$"], "exclude": "1"}, [0, 2, 4]),
    ],
)
def test_filters(tmp_path, options, kept):
    table, account = read_text(tmp_path, numbered(0, 5), **options)
    assert (numbers(table), account.requests, account.lines) == (kept, len(kept), 5)


def test_since_takes_an_age():
    assert abs(datetime.now(UTC) - read_options(since="7d").since - timedelta(days=7)) < timedelta(minutes=5)


@pytest.mark.parametrize(
    "options",
    [
        {"since": "soon"},
        {"since": "2024"},
        {"since": "01/02/2024"},
        {"since": "2024-02-01", "until": "2024-01-01"},
        {"include": "*.png"},
        {"timezone": "Mars"},
        {"field": "link=a"},
        {"time_format": "%H"},
        {"colour": "red"},
    ],
)
def test_wrong_options(options):
    with pytest.raises(UsageError):
        read("unread.log", **options)


def test_host_by_field(tmp_path):
    hosts = ["example.com", "www.example.com:8080", "notexample.com", "example.com.evil.example"]
    text = "".join(f"{host} {line(f'/{n}')}" for n, host in enumerate(hosts))
    assert numbers(read_text(tmp_path, text, host="https://Example.com/")[0]) == [0, 1]


def test_host_by_referrer_keeps_landing_pages_across_batches(tmp_path, small_blocks):
    other_site = line("/9") + line("/8", referrer="https://other.example/9")
    text = line("/0", referrer="https://search.example/") + line("/7", client="192.0.2.8") + other_site * 600
    table, account = read_text(
        tmp_path, text + line("/1", referrer="http://example.com/0"), host="example.com"
    )
    assert (numbers(table), set(table["host"])) == ([0, 1], {"example.com"})
    assert account.skipped == {"other host": 1201}


def test_host_by_referrer_keeps_a_visit_of_one_page_that_others_show_to_be_on_the_site(tmp_path):
    leavers = "".join(line(url, client="192.0.2.8") for url in ("/", "/1", "/2", "/3"))
    neighbour = line("/1", client="192.0.2.9")
    mentions = ["https://example.com/", "https://example.com/1", "https://other.example/2"]
    text = leavers + neighbour + "".join(line("/4", referrer=page) for page in mentions)
    text += line("/5", client="192.0.2.9", referrer="https://other.example/1")
    table = read_text(tmp_path, text, host="example.com")[0]
    assert table.select("client", "url").rows() == [("192.0.2.8", "/1"), *[("192.0.2.7", "/4")] * 2]
