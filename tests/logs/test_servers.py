"""Lines written by the real servers."""

import socket
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from forefetch.logs.reading import read, read_counted
from tests.servers import apache, caddy, fetch, haproxy, nginx, squid, varnish

URL = "/a%20b/c.html?x=1&y=%C3%A9"
AGENT = 'Mozilla/5.0 (X11; "quoted" \\ Linux) Firefox/130.0'
HEADERS = {
    "User-Agent": AGENT,
    "Referer": "https://example.com/from?a=b",
    "X-Forwarded-For": "203.0.113.9, 10.0.0.2",
    "Sec-Purpose": "prefetch",
    "Sec-Speculation-Tags": '"forefetch-moderate", "forefetch-press"',
}
SENT = {"client": "127.0.0.9", "method": "GET", "url": URL}
COMBINED = {"agent": AGENT, "referrer": HEADERS["Referer"]}
CAPTURED = COMBINED | {"forwarded_for": HEADERS["X-Forwarded-For"], "purpose": "prefetch"}
EVERYTHING = CAPTURED | {"tags": HEADERS["Sec-Speculation-Tags"]}
HELLO = "location / { return 200 hello; }"

NGINX_TEXT = """log_format mine '$time_iso8601 $remote_addr $scheme://$host$request_uri $request_method '
    '$status $body_bytes_sent $request_time $http_x_forwarded_for "$http_referer" "$http_user_agent" '
    '$http_sec_purpose $http_sec_speculation_tags $sent_http_content_type';"""
NGINX_JSON = """log_format mine escape=json '{"msec":$msec,"remote_addr":"$remote_addr","request":"$request",'
    '"status":$status,"referer":"$http_referer","user_agent":"$http_user_agent",'
    '"xff":"$http_x_forwarded_for","purpose":"$http_sec_purpose",'
    '"tags":"of a shipper","speculation_tags":"$http_sec_speculation_tags"}';"""
APACHE_VHOST = r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" mine'
APACHE_OWN = (
    r'LogFormat "[%{%F %T}t.%{usec_frac}t %{%z}t] %a %m \"%U%q\" \"%r\" %>s %D %{X-Forwarded-For}i '
    r'\"%{Referer}i\" \"%{User-Agent}i\" %{Sec-Purpose}i \"%{Sec-Speculation-Tags}i\"" mine'
)


@pytest.fixture(scope="module")
def origin():
    with nginx(HELLO, log_format=None) as server:
        yield server


def check(server, format, expected, /, *, url=None, **options):
    answer = fetch((url or server.url) + URL, HEADERS, client=SENT["client"], via=url and server.url)
    server.logged(1)
    table, account = read_counted(server.log, **options)
    request = table.row(0, named=True)
    expected = SENT | {"status": answer.status} | expected
    assert (account.format, {name: request[name] for name in expected}) == (format, expected)
    assert abs(datetime.now(UTC) - request["time"]) < timedelta(minutes=2)


def test_nginx_combined_with_requests_that_are_not_http():
    with nginx(HELLO) as server:
        check(server, "combined", COMBINED | {"bytes": 5})
        for request in (b"\x16\x03\x01\x02\x00\x01", b"quit\r\n", b"GET /caf\xc3\xa9 HTTP/1.0\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.sendall(request)
                connection.recv(999)
        server.logged(4)
        table, account = read_counted(server.log)
    assert (table["url"].to_list(), account.skipped) == ([URL, "/caf%C3%A9"], {"no request": 2})


def test_nginx_with_its_own_format_pasted():
    with nginx(HELLO, http=NGINX_TEXT, log_format="mine") as server:
        check(
            server,
            "custom",
            EVERYTHING | {"host": "127.0.0.1", "content_type": "text/html"},
            format=NGINX_TEXT,
        )


def test_nginx_json_detected_or_pasted():
    with nginx(HELLO, http=NGINX_JSON, log_format="mine") as server:
        check(server, "json", EVERYTHING)
        assert read(server.log, format=NGINX_JSON).equals(read(server.log))


def test_apache_with_virtual_hosts():
    with apache(APACHE_VHOST, log_format="mine") as server:
        check(server, "vhost-combined", COMBINED)
        assert read(server.log, host="localhost").equals(read(server.log, format=APACHE_VHOST))


def test_apache_with_its_own_format_pasted():
    with apache(APACHE_OWN, log_format="mine") as server:
        check(server, "custom", EVERYTHING, format=APACHE_OWN)


def test_caddy():
    with caddy("respond hello") as server:
        check(server, "caddy", EVERYTHING | {"bytes": 5, "host": f"127.0.0.1:{server.port}"})


def test_varnish(origin):
    with varnish(origin.port) as server:
        check(server, "combined", COMBINED | {"bytes": 5, "host": f"127.0.0.1:{server.port}"})


@pytest.mark.parametrize(
    ("format", "expected"), [("squid", {"content_type": "text/html"}), ("combined", COMBINED)]
)
def test_squid(origin, format, expected):
    with squid(log_format=format) as server:
        check(server, format, expected | {"host": f"127.0.0.1:{origin.port}"}, url=origin.url)
        assert read(server.log).select(pl.col("cache_status").str.starts_with("TCP_MISS")).item()


@pytest.mark.parametrize("captured", [[], ["X-Forwarded-For", "Referer", "Sec-Purpose", "User-Agent"]])
def test_haproxy(origin, captured):
    captures = "\n".join(f"capture request header {name} len 200" for name in captured)
    with haproxy(origin.port, f"option httplog\n{captures}") as server:
        check(server, "haproxy", CAPTURED if captured else {"agent": None})
