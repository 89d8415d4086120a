"""The same request as each server would log it, and ways to read a few lines."""

from datetime import UTC, datetime

from forefetch.logs.reading import read_counted

TIME = datetime(2024, 3, 15, 10, 20, 30, tzinfo=UTC)
AGENT = "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0"
REFERRER = "https://example.com/"

BASIC = {"time": TIME, "client": "192.0.2.7", "method": "GET", "url": "/a/b?x=1", "status": 200, "bytes": 512}
HEADERS = {"referrer": REFERRER, "agent": AGENT}
HOST = {"host": "example.com"}
TIMED = {"duration": 0.25}

COMMON = '192.0.2.7 - - [15/Mar/2024:11:20:30 +0100] "GET /a/b?x=1 HTTP/1.1" 200 512'
COMBINED = f'{COMMON} "{REFERRER}" "{AGENT}"'
_BALANCER = (
    "2024-03-15T10:20:30.000000Z app/shop/50dc 192.0.2.7:2817 10.0.0.1:80 0.001 0.250 0.000 200 200 34 512 "
    f'"GET https://example.com:443/a/b?x=1 HTTP/2.0" "{AGENT}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
)
_SQUID = (
    "1710498030.000    250 192.0.2.7 TCP_MISS/200 512 GET http://example.com/a/b?x=1 - "
    "HIER_DIRECT/10.0.0.1 text/html"
)
_ENVOY = '[2024-03-15T10:20:30.000Z] "GET /a/b?x=1 HTTP/1.1" 200 - {}0 512 250 249 "{}" '
_ENVOY += f'"{AGENT}" "c0-1" "example.com" "10.0.0.1:80"'

# sample name -> format, header, line, the columns that are not null
SAMPLES = {
    "common": ("common", "", COMMON, BASIC),
    "combined": ("combined", "", COMBINED, BASIC | HEADERS),
    "labelled": (
        "combined",
        "",
        f'{COMBINED} purpose="prefetch" rt=0.250 cache=HIT type="text/html; charset=x" host="example.com"',
        BASIC | HEADERS | HOST | TIMED
        | {"purpose": "prefetch", "cache_status": "HIT", "content_type": "text/html; charset=x"},
    ),
    "vhost": ("vhost-combined", "", f"Example.com:443 {COMBINED}", BASIC | HEADERS | HOST),
    "vhost-common": ("vhost-common", "", f"example.com {COMMON}", BASIC | HOST),
    "lighttpd": ("vhost-combined", "", COMBINED.replace(" - ", " example.com ", 1), BASIC | HEADERS | HOST),
    "forwarded": (
        "forwarded-combined",
        "",
        f"203.0.113.9, 10.0.0.2 {COMBINED}",
        BASIC | HEADERS | {"forwarded_for": "203.0.113.9, 10.0.0.2"},
    ),
    "forwarded-as-user": (
        "forwarded-combined",
        "",
        COMBINED.replace(" - - ", " - 203.0.113.9, 10.0.0.2 "),
        BASIC | HEADERS | {"forwarded_for": "203.0.113.9, 10.0.0.2"},
    ),
    "peer-in-brackets": (
        "forwarded-combined",
        "",
        COMBINED.replace("192.0.2.7", "203.0.113.9 (192.0.2.7)"),
        BASIC | HEADERS | {"forwarded_for": "203.0.113.9"},
    ),
    "peer-before-brackets": (
        "forwarded-combined",
        "",
        COMBINED.replace("192.0.2.7", "192.0.2.7 (203.0.113.9, 10.0.0.2)"),
        BASIC | HEADERS | {"forwarded_for": "203.0.113.9, 10.0.0.2"},
    ),
    "host-and-one-dash": (
        "vhost-combined", "", f"example.com {COMBINED.replace(' - - ', ' - ')}", BASIC | HEADERS | HOST
    ),
    "host-and-three-dashes": ("vhost-combined", "", f"example.com - {COMBINED}", BASIC | HEADERS | HOST),
    "host-and-user": (
        "vhost-combined", "", f"example.com {COMBINED.replace(' - - ', ' - ann ')}",
        BASIC | HEADERS | HOST | {"user": "ann"}
    ),
    "time-in-words": (
        "combined", "", COMBINED.replace("15/Mar/2024:11:20:30 +0100", "Fri Mar 15 10:20:30 2024"),
        BASIC | HEADERS,
    ),
    "month-first": (
        "combined", "", COMBINED.replace("15/Mar/2024:11:20:30 +0100", "3/15/2024 10:20:30 AM"),
        BASIC | HEADERS,
    ),
    "month-name-first": ("combined", "", COMBINED.replace("15/Mar", "Mar/15"), BASIC | HEADERS),
    "squid-with-more": (
        "squid",
        "",
        f'{_SQUID} "{REFERRER}" "{AGENT}"',
        BASIC | HEADERS | HOST | TIMED | {"cache_status": "TCP_MISS", "content_type": "text/html"},
    ),
    "squid-with-headers": (
        "squid",
        "",
        rf"{_SQUID} [User-Agent: {AGENT}\r\nReferer: {REFERRER}\r\n] [HTTP/1.1 200 OK\r\nVary: x\r\n\r]",
        BASIC | HEADERS | HOST | TIMED | {"cache_status": "TCP_MISS", "content_type": "text/html"},
    ),
    "nginx-proxy-manager": (
        "nginx-proxy-manager",
        "",
        '[15/Mar/2024:10:20:30 +0000] HIT - 200 - GET https example.com "/a/b?x=1" [Client 192.0.2.7] '
        f'[Length 512] [Gzip -] [Sent-to 10.0.0.1] "{AGENT}" "{REFERRER}"',
        BASIC | HEADERS | HOST | {"cache_status": "HIT"},
    ),
    "nginx-proxy-manager-standard": (
        "nginx-proxy-manager",
        "",
        '[15/Mar/2024:10:20:30 +0000] 200 - GET https example.com "/a/b?x=1" [Client 192.0.2.7] '
        f'[Length 512] [Gzip 2.10] "{AGENT}" "{REFERRER}"',
        BASIC | HEADERS | HOST,
    ),
    "bunny": (
        "bunny",
        "",
        f"HIT|200|1710498030000|512|390|192.0.2.7|{REFERRER}|https://example.com/a/b?x=1|WA|{AGENT}|322b|DE",
        BASIC | HEADERS | HOST | {"cache_status": "HIT"},
    ),
    "bunny-json": (
        "json",
        "",
        '{"PullZoneId":390,"RemoteIp":"192.0.2.7","PathAndQuery":"/a/b?x=1","Timestamp":1710498030000,'
        f'"Host":"example.com","BytesSent":512,"Status":200,"UserAgent":"{AGENT}","Referer":"{REFERRER}"}}',
        BASIC | HEADERS | HOST,
    ),
    "heroku": (
        "heroku",
        "",
        '83 <158>1 2024-03-15T10:20:30.000000+00:00 host heroku router - at=info method=GET path="/a/b?x=1" '
        'host=example.com fwd="203.0.113.9, 192.0.2.7" dyno=web.1 service=250ms status=200 bytes=512',
        BASIC | HOST | TIMED | {"forwarded_for": "203.0.113.9"},
    ),
    "logfmt": (
        "logfmt",
        "",
        'time=2024-03-15T10:20:30Z msg="got status=500 \\"path=/x\\"" ip=192.0.2.7 method=GET path=/a/b?x=1 '
        f'status=200 size=512 duration=250ms ua="{AGENT}"',
        BASIC | TIMED | {"agent": AGENT},
    ),
    "ltsv": (
        "ltsv",
        "",
        "time:[15/Mar/2024:10:20:30 +0000]\thost:192.0.2.7\tforwardedfor:-\treq:GET /a/b?x=1 HTTP/1.1\t"
        f"status:200\tsize:512\treferer:{REFERRER}\tua:{AGENT}\treqtime_microsec:250000\tvhost:example.com",
        BASIC | HEADERS | HOST | TIMED,
    ),
    "fastly-default": (
        "common",
        "",
        "<134>2024-03-15T10:20:30Z cache-lhr7 logs[396]: " + COMMON.replace(" - - ", ' "-" "-" '),
        BASIC,
    ),
    "fastly-first-version": (
        "fastly",
        "",
        '192.0.2.7 "-" "-" Fri, 15 Mar 2024 10:20:30 GMT GET /a/b?x=1 200',
        {name: value for name, value in BASIC.items() if name != "bytes"},
    ),
    "fastly-json": (
        "fastly",
        "",
        '{"timestamp":"2024-03-15T10:20:30+0000","client_ip":"192.0.2.7","host":"example.com",'
        '"url":"/a/b?x=1","request_method":"GET","request_referer":"(null)","response_state":"HIT-CLUSTER",'
        f'"request_user_agent":"{AGENT}","response_status":200,"response_body_size":512,"fastly_is_edge":true}}',
        BASIC | HOST | {"agent": AGENT, "cache_status": "HIT-CLUSTER"},
    ),
    "fastly-datadog": (
        "fastly",
        "",
        '{"ddsource":"fastly","date":"2024-03-15T10:20:30+0000","time_start":"2024-03-15T10:20:30GMT",'
        f'"http":{{"request_time_ms":250,"method":"GET","url":"/a/b?x=1","useragent":"{AGENT}",'
        '"status_code":"200"},"network":{"client":{"ip":"192.0.2.7"},"destination":{"ip":"10.0.0.1"},'
        '"bytes_written":512,"bytes_read":0},"host":"example.com"}',
        BASIC | HOST | TIMED | {"agent": AGENT},
    ),
    "akamai": (
        "akamai",
        "",
        '{"reqTimeSec":"1710498030.000","bytes":"512","cliIP":"192.0.2.7","statusCode":"200","reqPath":"a/b",'
        '"queryStr":"x=1","referer":"^","cacheStatus":"1","reqMethod":"GET"}',
        BASIC | {"cache_status": "HIT"},
    ),
    "application-gateway": (
        "azure",
        "",
        '{"timeStamp":"2024-03-15T10:20:30+00:00","properties":{"clientIP":"192.0.2.7","httpMethod":"GET",'
        '"originalRequestUriWithArgs":"/a/b?x=1","requestUri":"/rewritten","requestQuery":"y=2",'
        '"httpStatus":200,"sentBytes":512,"timeTaken":0.25,"originalHost":"example.com","host":"backend"}}',
        BASIC | HOST | TIMED,
    ),
    "application-gateway-in-log-analytics": (
        "csv",
        "TimeGenerated [UTC],clientIP_s,httpMethod_s,requestUri_s,requestQuery_s,httpStatus_d,sentBytes_d\n",
        '"3/15/2024, 10:20:30.000 AM",192.0.2.7,GET,/a/b,SERVER-STATUS=200&x=1,200,512',
        BASIC,
    ),
    "front-door": (
        "azure",
        "",
        '{"time":"2024-03-15T10:20:30.0000000Z","properties":{"trackingReference":"0m","httpMethod":"GET",'
        '"requestUri":"https://example.com:443/a/b?x=1","requestBytes":"9","responseBytes":"512",'
        '"clientIp":"192.0.2.7","timeTaken":"0.250","isReceivedFromClient":true,"httpStatusCode":"200"}}',
        BASIC | HOST | TIMED,
    ),
    "vercel": (
        "vercel",
        "",
        '{"deploymentId":"d","host":"d.example.net","path":"/[slug]","proxy":{"timestamp":1710498030000,'
        '"method":"GET","host":"example.com","path":"/a/b?x=1","statusCode":200,"clientIp":"192.0.2.7",'
        '"responseByteSize":512}}',
        BASIC | HOST,
    ),
    "netlify": (
        "netlify",
        "",
        '{"client_ip":"192.0.2.7","duration":250,"log_type":"traffic","method":"GET","response_size":512,'
        '"site_id":"s","status_code":200,"timestamp":"2024-03-15T10:20:30Z","url":"/a/b?x=1"}',
        BASIC | TIMED,
    ),
    "cloudflare-csv": (
        "csv",
        "ClientIP,ClientRequestURI,EdgeResponseBytes,EdgeResponseStatus,EdgeStartTimestamp\n",
        "192.0.2.7,/a/b?x=1,512,200,1710498030000000000",
        BASIC,
    ),
    "cloudfront-plain": (
        "csv",
        "timestamp\tc-ip\tsc-bytes\tcs-uri-stem\tsc-status\tx-edge-location\n",
        "1710498030\t192.0.2.7\t512\t/a%2520b\t200\tLAX1",
        BASIC | {"url": "/a%20b"},
    ),
    "iis-own": (
        "w3c",
        "",
        "192.0.2.7, -, 03/15/24, 10:20:30, W3SVC2, WEB, 10.0.0.1, 250, 163, 512, 200, 0, GET, /a/b, x=1,",
        BASIC | TIMED,
    ),
    "iso-time": (
        "combined", "", COMBINED.replace("15/Mar/2024:11:20:30 +0100", "2024-03-15T11:20:30+01:00"),
        BASIC | HEADERS,
    ),
    "ingress-nginx": (
        "ingress-nginx",
        "",
        f"{COMBINED} 456 0.250 [shop-web-80] [] 10.0.0.1:80 512 0.249 200 9f3c",
        BASIC | HEADERS | TIMED,
    ),
    "traefik": (
        "traefik", "", f'{COMBINED} 17 "web@docker" "http://10.0.0.1:80" 250ms', BASIC | HEADERS | TIMED
    ),
    "traefik-json": (
        "traefik",
        "",
        '{"ClientAddr":"192.0.2.7:5501","ClientHost":"192.0.2.7","DownstreamContentSize":512,'
        '"DownstreamStatus":200,"Duration":250000000,"OriginStatus":0,"RequestHost":"example.com",'
        '"RequestMethod":"GET","RequestPath":"/a/b?x=1","StartUTC":"2024-03-15T10:20:30.000000001Z",'
        f'"level":"info","msg":"","request_Referer":"{REFERRER}","request_User-Agent":"{AGENT}",'
        r'"request_Sec-Speculation-Tags":"\"forefetch-eager\"","time":"2024-03-15T10:20:31Z"}',
        BASIC | HEADERS | HOST | TIMED | {"tags": '"forefetch-eager"'},
    ),
    "squid": (
        "squid",
        "",
        _SQUID,
        BASIC | HOST | TIMED | {"cache_status": "TCP_MISS", "content_type": "text/html"},
    ),
    "iis": (
        "w3c",
        "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query cs(User-Agent) "
        "cs(Referer) cs-host sc-status sc-bytes time-taken\n",
        f"2024-03-15 10:20:30 192.0.2.7 GET /a/b x=1 {AGENT.replace(' ', '+')} {REFERRER} example.com "
        "200 512 250",
        BASIC | HEADERS | HOST | TIMED,
    ),
    "cloudfront": (
        "w3c",
        "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem "
        "sc-status cs(Referer) cs(User-Agent) cs-uri-query x-edge-result-type x-host-header time-taken "
        "x-forwarded-for sc-content-type\n",
        f"2024-03-15\t10:20:30\tLAX1\t512\t192.0.2.7\tGET\td1.cloudfront.net\t/a/b\t200\t{REFERRER}\t"
        f"{AGENT.replace(' ', '%20')}\tx=1\tHit\texample.com\t0.250\t-\ttext/html",
        BASIC | HEADERS | HOST | TIMED | {"cache_status": "Hit", "content_type": "text/html"},
    ),
    "cloudfront-json": (
        "w3c",
        "",
        '{"date":"2024-03-15","time":"10:20:30","x-edge-location":"LAX1","sc-bytes":"512","c-ip":"192.0.2.7",'
        f'"cs-uri-stem":"/a%2520b","sc-status":"200","cs(User-Agent)":"{AGENT.replace(" ", "%20")}"}}',
        BASIC | {"url": "/a%20b", "agent": AGENT},
    ),
    "alb": (
        "alb",
        "",
        f'h2 {_BALANCER} arn:aws:elasticloadbalancing:group "Root=1-58" "example.com" "-" 1',
        BASIC | HOST | TIMED | {"agent": AGENT},
    ),
    "elb": ("elb", "", _BALANCER, BASIC | HOST | TIMED | {"agent": AGENT}),
    "s3": (
        "s3",
        "",
        '79a5 files [15/Mar/2024:10:20:30 +0000] 192.0.2.7 - 3E57 WEBSITE.GET.OBJECT a/b "GET /a/b?x=1 '
        f'HTTP/1.1" 200 - 512 512 250 9 "{REFERRER}" "{AGENT}" - s9lz= - - - example.com TLSv1.2 - -',
        BASIC | HEADERS | HOST | TIMED,
    ),
    "haproxy": (
        "haproxy",
        "",
        "192.0.2.7:53332 [15/Mar/2024:10:20:30.000] web~ shop/one 0/0/7/240/250 200 512 - - ---- 2/1/0/0/0 "
        f'0/0 {{example.com|{REFERRER}|{AGENT}}} {{https://a.example/|text/html}} "GET /a/b?x=1 HTTP/1.1"',
        BASIC | HEADERS | HOST | TIMED | {"content_type": "text/html"},
    ),
    "envoy": (
        "envoy",
        "",
        _ENVOY.format("", "192.0.2.7"),
        BASIC | HOST | TIMED | {"agent": AGENT, "forwarded_for": "192.0.2.7"},
    ),
    "istio": (
        "envoy",
        "",
        _ENVOY.format('via_upstream - "-" ', "-")
        + " outbound|80||shop 10.0.0.3:4100 10.0.0.3:8080 192.0.2.7:5501 - default",
        BASIC | HOST | TIMED | {"agent": AGENT},
    ),
    "older-istio": (
        "envoy",
        "",
        _ENVOY.format('"-" "-" ', "-") + " outbound|80||shop - 10.0.0.3:8080 192.0.2.7:5501 - default",
        BASIC | HOST | TIMED | {"agent": AGENT},
    ),
    "envoy-gateway": (
        "envoy",
        "",
        '{":authority":"example.com","bytes_sent":512,"downstream_remote_address":"192.0.2.7:5501",'
        '"duration":250,"method":"GET","response_code":200,"response_flags":"-",'
        '"start_time":"2024-03-15T10:20:30.000Z","x-envoy-origin-path":"/a/b?x=1","x-forwarded-for":null}',
        BASIC | HOST | TIMED,
    ),
    "envoy-json": (
        "envoy",
        "",
        '{"start_time":"2024-03-15T10:20:30.000Z","method":"GET","path":"/a/b?x=1","response_code":200,'
        '"response_flags":"-","bytes_sent":512,"duration":250,"authority":"example.com","x_forwarded_for":null,'
        f'"downstream_remote_address":"192.0.2.7:5501","user_agent":"{AGENT}"}}',
        BASIC | HOST | TIMED | {"agent": AGENT},
    ),
    "caddy": (
        "caddy",
        "",
        '{"level":"info","ts":1710498030.0,"msg":"handled request","request":{"remote_ip":"192.0.2.7",'
        '"method":"GET","host":"example.com","uri":"/a/b?x=1","headers":{"Sec-Purpose":["prefetch"],'
        f'"Referer":["{REFERRER}"],"User-Agent":["{AGENT}"]}}}},"user_id":"","duration":0.25,"size":512,'
        '"status":200,"resp_headers":{"Content-Type":["text/html"]}}',
        BASIC | HEADERS | HOST | TIMED | {"purpose": "prefetch", "content_type": "text/html"},
    ),
    "cloudflare": (
        "cloudflare",
        "",
        '{"ClientIP":"192.0.2.7","ClientRequestHost":"example.com","ClientRequestMethod":"GET",'
        '"ClientRequestURI":"/a/b?x=1","EdgeResponseBytes":512,"EdgeResponseStatus":200,'
        '"EdgeStartTimestamp":"2024-03-15T10:20:30Z","OriginResponseStatus":304}',
        BASIC | HOST,
    ),
    "nginx-json": (
        "json",
        "",
        '{"time_local":"15/Mar/2024:10:20:30 +0000","remote_addr":"192.0.2.7","request":"GET /a/b?x=1 '
        f'HTTP/1.1","status":"200","body_bytes_sent":"512","request_time":"0.250","http_referer":"{REFERRER}",'
        f'"http_user_agent":"{AGENT}"}}',
        BASIC | HEADERS | TIMED,
    ),
    "elastic-json": (
        "json",
        "",
        '{"@timestamp":"2024-03-15T10:20:30Z","source":{"ip":"192.0.2.7"},"host":{"name":"web-1"},'
        '"url":{"path":"/a/b","query":"x=1"},"http":{"request":{"method":"get"},'
        '"response":{"status_code":200,"body":{"bytes":512}}},"upstream":{"status":502}}',
        BASIC,
    ),
    "google-json": (
        "json",
        "",
        '{"httpRequest":{"requestMethod":"GET","requestUrl":"https://example.com/a/b?x=1","status":200,'
        f'"responseSize":"512","userAgent":"{AGENT}","remoteIp":"192.0.2.7","referer":"{REFERRER}",'
        '"latency":"0.25s"},"timestamp":"2024-03-15T10:20:30Z"}',
        BASIC | HEADERS | HOST | TIMED,
    ),
    "csv": (
        "csv",
        "Timestamp,Client IP,Method,URL,Status Code,Bytes,Referer,User Agent\n",
        f'2024-03-15 10:20:30,192.0.2.7,GET,/a/b?x=1,200,512,{REFERRER},"{AGENT}"',
        BASIC | HEADERS,
    ),
    "tsv": (
        "csv",
        "host\tlogname\ttime\tmethod\turl\tresponse\tbytes\n",
        "192.0.2.7\t-\t1710498030\tGET\t/a/b?x=1\t200\t512",
        BASIC,
    ),
}  # fmt: skip


def line(url="/", second=0, client="192.0.2.7", referrer="-", day=15):
    time = f"{day}/Mar/2024:{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} +0000"
    return f'{client} - - [{time}] "GET {url} HTTP/1.1" 200 512 "{referrer}" "{AGENT}"\n'


def numbered(start, stop):
    return "".join(line(f"/{number}", number) for number in range(start, stop))


def saved(folder, content, name="access.log"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_text(folder, content, **options):
    return read_counted(saved(folder, content), **options)


def filled(table, row=0):
    return {name: value for name, value in table.row(row, named=True).items() if value is not None}
