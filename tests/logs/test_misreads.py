"""Logs that fit a format and can still be read wrongly."""

import json
from datetime import UTC, datetime

import pytest

from forefetch.errors import ForefetchError
from forefetch.logs.reading import read, read_counted
from tests.logs.samples import AGENT, BASIC, COMBINED, SAMPLES, TIME, filled, read_text
from tests.support import public_file

CAFE = {
    "time": datetime(2026, 3, 15, 10, 20, 30, tzinfo=UTC),
    "client": "192.0.2.7",
    "method": "GET",
    "host": "www.example.com",
    "url": "/caf%C3%A9/a?q=a%20b",
    "status": 200,
    "bytes": 5120,
}
CHROME = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
)
TIMED = {"duration": 0.25}
HEADERS = {"agent": CHROME, "referrer": "https://www.example.com/men%C3%BC"}
PAGE_1 = {"client": "192.0.2.1", "url": "/page1", "time": datetime(2027, 1, 2, 5, 0, 1, tzinfo=UTC)}
P_1 = {"client": "203.0.113.7", "method": "GET", "url": "/p/1?a=1", "status": 200}
SHOP = P_1 | {"bytes": 512, "duration": 0.025, "referrer": "https://shop.example/"}
SHOP |= {"agent": CHROME.replace("X11; Linux x86_64", "Windows NT 10.0; Win64; x64")}
CASES = {
    "akamai.json": (1, CAFE | TIMED | HEADERS),
    "alb.log": (2, CAFE | TIMED),
    "azure-appgw-v1.json": (1, CAFE | TIMED | {"agent": CHROME}),
    "cloudflare-subrequests.json": (1, CAFE | TIMED | HEADERS),
    "cloudfront-no-header.log": (3, PAGE_1 | {"host": "example.com", "duration": 0.113}),
    "cloudfront-realtime.log": (
        5,
        SHOP | {"host": "shop.example", "cache_status": "Hit", "content_type": "text/html"},
    ),
    "cloudfront-v2-few-fields.json": (1, CAFE | TIMED | HEADERS),
    "cloudfront-v2.parquet": (1, CAFE | TIMED | HEADERS | {"content_type": "text/html; charset=utf-8"}),
    "envoy-in-kubernetes.log": (3, {"client": "192.0.2.1", "bytes": 90_000_000, "duration": 0.05}),
    "gcp-lb.jsonl": (5, SHOP | {"host": "shop.example", "cache_status": "HIT"}),
    "heroku.log": (1, CAFE | TIMED),
    "hex-escapes.log": (3, {"url": "/find?q=%22tea%22&p=a%5Cb"}),
    "iis-date-in-header.log": (3, PAGE_1),
    "iis-double-space.log": (2, {"client": "192.0.2.1"}),
    "ingress-nginx-old.log": (5, SHOP),
    "method-in-request.jsonl": (5, P_1),
    "netlify.json": (1, CAFE | TIMED | HEADERS),
    "nginx-proxy-manager.log": (3, PAGE_1 | {"bytes": 2070}),
    "peer-then-forwarded.log": (3, {"client": "192.0.2.1"}),
    "vercel.json": (1, CAFE | HEADERS | {"cache_status": "MISS"}),
}


def records(*changes):
    usual = {"time": "2024-03-15T10:20:30Z", "ip": "192.0.2.7", "status": 200}
    return "".join(json.dumps(usual | change) + "\n" for change in changes)


@pytest.mark.parametrize("name", CASES)
def test_cases_give_their_right_values_with_no_warning(name, caplog):
    requests, first = CASES[name]
    table = read(public_file(f"cases/{name}"))
    assert table.height == requests
    assert filled(table).items() >= first.items()
    assert not caplog.records


@pytest.mark.parametrize(
    ("method", "target"), [("request", "url"), ("req", "path"), ("action", "request"), ("type", "uri")]
)
@pytest.mark.parametrize("spell", [str.upper, str.lower])
def test_a_method_is_found_in_a_field_of_any_name(tmp_path, method, target, spell):
    methods = ["GET", "POST", "DELETE", "GET", "HEAD"]
    table, _ = read_text(tmp_path, records(*({method: spell(one), target: "/p/1"} for one in methods)))
    assert table.select("method", "url").rows() == [(one, "/p/1") for one in methods]


def test_cache_flags_become_statuses(tmp_path):
    flags = [{"cacheLookup": True} | more for more in ({}, {"cacheHit": True})]
    flags += [flags[1] | {"cacheValidatedWithOriginServer": True}, {}]
    google = records(*({"httpRequest": {"requestUrl": "https://shop.example/"} | one} for one in flags))
    assert read_text(tmp_path, google)[0]["cache_status"].to_list() == ["MISS", "HIT", "REVALIDATED", None]
    plain = records(*({"url": "/", "cache_hit": one} for one in (True, False)))
    assert read_text(tmp_path, plain)[0]["cache_status"].to_list() == ["HIT", "MISS"]


@pytest.mark.parametrize(
    "chosen",
    [[0, 1, 3, 5, 8], [0, 1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 20], [0, 1, 3, 4, 5, 8, 11, 14, 17, 18, 19]],
)
def test_a_real_time_log_of_cloudfront_with_any_choice_of_fields(tmp_path, chosen):
    places = {"client": 1, "status": 3, "bytes": 4, "host": 7, "duration": 13, "agent": 16, "referrer": 17}
    path = public_file("cases/cloudfront-realtime.log")
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    table, _ = read_text(tmp_path, "".join("\t".join(row[at] for at in chosen) + "\n" for row in rows))
    kept = ["time", "method", "url", *(name for name, at in places.items() if at in chosen)]
    assert table.select(kept).equals(read(path).select(kept))
    assert not any(table[name].count() for name in places if name not in kept)


@pytest.mark.parametrize(
    ("start", "more"),
    [
        ("192.0.2.7 - [192.0.2.7] - -", {}),
        ("[192.0.2.7] - -", {}),
        ("192.0.2.7 - [198.51.100.1] - ann", {"user": "ann", "forwarded_for": "198.51.100.1"}),
        ("192.0.2.7 51234 TLSv1.3 www.example.com - -", {"host": "www.example.com"}),
    ],
)
def test_a_combined_line_with_further_fields_before_the_time(tmp_path, start, more):
    line = f'{start} [15/Mar/2026:10:20:30 +0000] "GET /a HTTP/1.1" 200 5 "-" "{CHROME}"\n'
    row = filled(read_text(tmp_path, line * 3)[0])
    assert row.items() >= ({"client": "192.0.2.7", "url": "/a", "agent": CHROME} | more).items()
    assert row.get("user") == more.get("user")


def test_the_later_lines_of_the_cases():
    methods = read(public_file("cases/method-in-request.jsonl"))["method"]
    assert methods.to_list() == ["GET", "POST", "DELETE", "GET", "HEAD"]
    assert read(public_file("cases/alb.log"))["client"][1] == "2001:db8::7"
    assert read(public_file("cases/iis-double-space.log"))["client"][1] == "192.0.2.2"
    forwarded = read(public_file("cases/peer-then-forwarded.log")).select("client", "forwarded_for").rows()
    assert forwarded[1:] == [("198.51.100.1", "192.0.2.2"), ("198.51.100.1", "192.0.2.3, 203.0.113.1")]


@pytest.mark.parametrize(
    "prefix", ["2024-03-15T10:20:30.7Z stdout F ", "2024-03-15T10:20:30.7Z ", "web-1 | "]
)
@pytest.mark.parametrize(
    "sample", ["envoy", "istio", "nginx-proxy-manager", "squid", "alb", "ltsv", "vercel"]
)
def test_a_prefix_is_never_taken_for_the_first_fields(tmp_path, prefix, sample):
    _, _, line, expected = SAMPLES[sample]
    assert filled(read_text(tmp_path, f"{prefix}{line}\n")[0]) == expected


@pytest.mark.parametrize(
    ("sample", "old", "new"),
    [
        ("fastly-json", ":true", ":false"),
        ("front-door", ":true", ":false"),
        ("front-door", '"httpStatusCode":"200"', '"action":"Log"'),
        ("netlify", "traffic", "functions"),
        ("vercel", '"statusCode":200', '"statusCode":-1'),
    ],
)
def test_a_vendor_s_own_requests_are_not_visitors(tmp_path, sample, old, new):
    line = SAMPLES[sample][2]
    table, account = read_text(tmp_path, f"{line}\n{line.replace(old, new)}\n")
    assert (table.height, account.skipped) == (1, {"not a visitor's request": 1})


def test_a_heroku_application_that_logs_its_requests_too(tmp_path):
    router = "2024-03-15T10:20:30+00:00 heroku[router]: " + SAMPLES["heroku"][2].split(" - ")[1]
    own = [
        f"2024-03-15T10:20:30+00:00 app[web.1]: {text}"
        for text in (COMBINED, "method=GET path=/a status=200")
    ]
    table, account = read_text(tmp_path, "\n".join([*own, router, *own, ""]))
    assert (table.height, account.format) == (1, "heroku")


def test_a_route_template_gives_way_to_the_url_or_is_named(tmp_path, caplog):
    assert read_text(tmp_path, records({"url": "/users/:id", "path": "/users/7"}))[0]["url"][0] == "/users/7"
    assert not caplog.records
    read_text(tmp_path, records({"url": "/users/[id]"}))
    assert "--field url=" in caplog.text


def test_urls_that_a_parameter_makes_unique_are_named(tmp_path, caplog):
    read_text(tmp_path, records(*({"url": f"/{n}"} for n in range(300))))
    assert not caplog.records
    read_text(tmp_path, records(*({"url": f"/{n % 5}?trace={n}"} for n in range(300))))
    assert "No URL comes twice" in caplog.text


@pytest.mark.parametrize(
    ("logged", "options", "seconds", "warned"),
    [
        ([250, 12, 40], {}, 0.25, True),
        ([250.5, 120.5, 400.5], {}, 0.2505, True),
        ([250_000, 120_000, 400_000], {}, 0.25, True),
        ([0.25, 600, 0.5], {}, 0.25, False),
        ([1, 0, 0], {}, 1, False),
        ([250, 120, 400], {"field": "duration=duration"}, 250, False),
    ],
)
def test_durations_of_minutes_are_in_a_smaller_unit(tmp_path, caplog, logged, options, seconds, warned):
    table, _ = read_text(tmp_path, records(*({"url": "/", "duration": x} for x in logged)), **options)
    assert (table["duration"][0], "--field duration" in caplog.text) == (seconds, warned)


def test_a_method_and_an_agent_are_known_by_their_values(tmp_path):
    text = f"when,ip,page,kind,browser\n2024-03-15T10:20:30Z,192.0.2.7,/a,POST,{AGENT}\n"
    table, _ = read_text(tmp_path, text, field="time=when")
    assert table.select("method", "agent").row(0) == ("POST", AGENT)


def test_a_date_in_the_header_moves_on_at_midnight(tmp_path, monkeypatch):
    head = "#Date: {}\n#Fields: time c-ip cs-uri-stem\n"
    rows = "{} 192.0.2.7 /" + "a" * 40_000 + "\n"
    text = head.format("2024-03-15 23:00:00") + "".join(
        map(rows.format, ["23:59:58", "00:00:01", "00:00:00"])
    )
    text += rows.format("09:00:00") + head.format("20-Mar-2024 00:00:00") + rows.format("08:00:00")
    for size in (2**23, 2**16):
        monkeypatch.setattr("forefetch.logs.io.chunks.BLOCK_SIZE", size)
        assert read_text(tmp_path, text)[0]["time"].dt.day().to_list() == [15, 16, 16, 16, 20]


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ("date-local time-local", "2024-03-15 11:20:30"),
        ("localtime", '"[15/Mar/2024:11:20:30 +0100]"'),
        ("date time date-local time-local", "2024-03-15 10:20:30 2024-03-15 23:20:30"),
    ],
)
def test_w3c_local_times_are_in_the_zone_given(tmp_path, fields, values):
    text = f"#Fields: {fields} c-ip cs-uri-stem\n{values} 192.0.2.7 /a\n"
    assert read_text(tmp_path, text, timezone="Europe/Paris")[0]["time"][0] == TIME


def test_time_format_works_for_lines_and_a_date_in_doubt_is_named(tmp_path):
    line = COMBINED.replace("15/Mar/2024:11:20:30 +0100", "{}") + "\n"
    table, _ = read_text(tmp_path, line.format("20240315 10h20m30"), time_format="%Y%m%d %Hh%Mm%S")
    assert filled(table).items() >= BASIC.items()
    with pytest.raises(ForefetchError, match="--time-format dmy or --time-format mdy"):
        read_text(tmp_path, line.format("03/04/2024:10:20:30 +0000"))
    assert read_counted(tmp_path, time_format="mdy")[0]["time"][0].month == 3
