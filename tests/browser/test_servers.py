from dataclasses import replace

import polars as pl
import pytest

import forefetch
from forefetch.browser.published import HOVER_PATH, RULES_TYPE
from forefetch.browser.rules.conditions import Links
from forefetch.browser.rules.documents import publish, rule_path
from forefetch.browser.rules.tiers import Tiers
from forefetch.traffic.prepare import prepare
from tests import servers
from tests.browser.hosting import ALL_HOSTS, HOSTS, eagerness_of, rule_paths, rules_of, write
from tests.browser.matching import matched
from tests.servers import fetch, open_folder
from tests.sites import BROWSER, PHONE, plan_of, running_origin, visits
from tests.support import free_port

TAGS = "Sec-Speculation-Tags"
AWKWARD = [
    "/Case",
    "/case",
    "/a.b",
    "/caf%C3%A9",
    "/it's;a=b,c",
    "/$host${HOME}?x={env.HOME}&y=%25{HTTP_HOST}",
    "/(.*)+[a]|^`~",
    "/too-long-a-link",
    "/" + "long." * 150,
]


@pytest.fixture(scope="module")
def plan():
    links = {"/": {"/pricing": 0.9}, "/pricing": {AWKWARD[0]: 1}}
    links |= {page: {following: 1} for page, following in zip(AWKWARD, [*AWKWARD[1:], "/end"], strict=True)}
    return plan_of(visits(links, range(200), assets=["/site.css?v=a%20b"], every=200), preload=True)


@pytest.fixture(scope="module", params=ALL_HOSTS)
def server(request, plan):
    with open_folder() as folder, running_origin() as origin:
        origin.answers["/linked"] = [(200, {"Link": "</own>; rel=canonical"}, b"")]
        write(plan, request.param, folder / "my export")
        with ALL_HOSTS[request.param](folder / "my export", origin) as running:
            yield running


def immediate_urls(server, target):
    """What a browser on this page would fetch at once."""
    rules = [rule for rule in rules_of(server, target) if rule["eagerness"] == "immediate"]
    links = [rule["where"]["and"][-1:] for rule in rules]
    return [
        url for url in ["/pricing", "/post", "/end", *AWKWARD] if Links(urls=[url]).conditions(None) in links
    ]


def test_each_page_gets_its_own_rules_whatever_its_url_holds(server, plan):
    assert set(AWKWARD) - set(plan.next_pages()) == {"/too-long-a-link"}
    assert {page: immediate_urls(server, page) for page in plan.next_pages()} == plan.next_pages()
    assert fetch(server.url + HOVER_PATH).headers.get_all("Content-Type") == [RULES_TYPE]


def test_text_from_the_log_stays_literal_in_a_pattern(page, plan):
    files = publish(plan).files
    near = [
        "/aXb",
        "/CASE",
        "/xyz",
        "/a.b/c",
        "/case?x=1",
        "/(anything)+[a]|^`~",
        "https://other.example/case",
    ]
    for source, urls in plan.next_pages().items():
        assert matched(page, files[rule_path(source)], ["/pricing", "/end", *AWKWARD, *near]) == urls
    assert matched(page, files[HOVER_PATH], [*AWKWARD, near[-1], "/case?x=1"]) == AWKWARD


@pytest.mark.parametrize("name", ALL_HOSTS)
def test_phones_and_pointers_get_their_own_files_under_the_same_header(name, plan, out, origin):
    for_phones = plan.tiers.next_pages.with_columns(pointer=False, touch=True)
    write(replace(plan, tiers=Tiers(for_phones, all_eager=True)), name, out)
    with ALL_HOSTS[name](out, origin) as server:
        assert eagerness_of(server, "/", {"User-Agent": BROWSER}) == {"eager"}
        assert eagerness_of(server, "/", {"User-Agent": PHONE}) == {"immediate", "moderate"}
        assert eagerness_of(server, "/", {"User-Agent": PHONE, "Cookie": "jwt=1"}) == {"conservative"}
        assert rule_paths(fetch(server.url + "/", {"User-Agent": PHONE})) == [rule_path("/"), HOVER_PATH]
        assert rule_paths(fetch(server.url + "/other")) == [HOVER_PATH]
        assert "User-Agent" in fetch(server.url + HOVER_PATH).headers["Vary"]


@pytest.mark.parametrize("target", ["/aXb", "/CASE", "/pricing/", "/pricing?plan=2", "/x/pricing"])
def test_other_pages_get_no_immediate_rules(server, target):
    assert immediate_urls(server, target) == []


def test_tracking_parameters_do_not_hide_a_page(server):
    assert immediate_urls(server, "/?utm_source=news&GCLID=7") == ["/pricing"]


def test_preloads_are_sent_with_their_page_only(server):
    assert fetch(server.url + "/").headers.get_all("Link") == ["</site.css?v=a%20b>; rel=preload; as=style"]
    assert fetch(server.url + "/linked").headers.get_all("Link") == ["</own>; rel=canonical"]


def test_the_beacon_is_answered_and_never_cached(server):
    answer = fetch(server.url + "/.forefetch/used?url=%2Fpricing")
    assert (answer.status, answer.headers["Cache-Control"]) == (204, "no-store")
    assert b"/.forefetch/used" in fetch(server.url + "/forefetch/beacon.js").body


def test_the_configuration_itself_is_not_served(server):
    for name in ("forefetch.conf", "forefetch-http.conf", "forefetch.caddy"):
        assert b"forefetch export" not in fetch(f"{server.url}/forefetch/../{name}").body


def test_the_log_marks_prefetches_and_reads_without_flags(server):
    tags = '"forefetch-moderate", "forefetch-press"'
    fetch(server.url + "/plain", {"User-Agent": BROWSER})
    fetch(server.url + "/marked", {"User-Agent": BROWSER, "Sec-Purpose": "prefetch", TAGS: tags})
    servers.wait_until(lambda: "/marked" in server.log.read_text(), "the log line")
    log = forefetch.read(server.log).filter(pl.col("url").is_in(["/marked", "/plain"])).sort("url")
    assert log.select("purpose", "tags").rows() == [("prefetch", tags), (None, None)]
    assert prepare(log).prefetches.select("url", "tier").rows() == [("/marked", "moderate")]
    assert log["duration"].is_between(0, 30).all(ignore_nulls=False)


@pytest.mark.parametrize("name", HOSTS)
def test_an_export_without_rules_loads_and_sends_no_header(name, plan, out, origin):
    write(
        replace(plan, tiers=Tiers(plan.tiers.next_pages.clear()), routes=[], preloads=plan.preloads.clear()),
        name,
        out,
    )
    with HOSTS[name](out, origin) as server:
        answer = fetch(server.url + "/")
    assert (answer.status, answer.headers["Speculation-Rules"], answer.headers["Link"]) == (200, None, None)


@pytest.mark.parametrize("name", HOSTS)
def test_a_front_controller_hides_neither_pages_nor_rule_files(name, plan, out):
    write(plan, name, out)
    root = out.parent / "root"
    root.mkdir()
    (root / "index.html").write_text("<p>Every page.")
    hosts = {
        "nginx": lambda: servers.nginx(
            f'include "{out}/forefetch-server.conf"; root {root}; location ~ /\\. {{ deny all; }} '
            "location / { try_files $uri /index.html; }",
            http=f'include "{out}/forefetch-http.conf";',
        ),
        "apache": lambda: servers.apache(
            f'Include "{out}/forefetch.conf"\nDocumentRoot {root}\n<Directory {root}>\nRewriteEngine On\n'
            "RewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule . /index.html [L]\n</Directory>",
            modules=("alias", "headers", "setenvif", "rewrite"),
        ),
        "caddy": lambda: servers.caddy(
            f'import "{out}/forefetch.caddy"\nroot * {root}\ntry_files {{path}} /index.html\nfile_server'
        ),
    }
    with hosts[name]() as server:
        assert immediate_urls(server, "/pricing") == ["/Case"]
        assert fetch(server.url + "/.forefetch/used?url=%2F").status == 204


def test_nginx_keeps_the_operators_own_headers(plan, out):
    write(plan, "nginx", out)
    site = (
        f'include "{out}/forefetch-server.conf"; default_type text/html; location / {{ return 200 a; }} '
        f'location /pricing {{ add_header X-Own 1; include "{out}/forefetch-headers.conf"; return 200 a; }}'
    )
    http = f'add_header X-Frame-Options DENY; include "{out}/forefetch-http.conf";'
    with servers.nginx(site, http=http) as server:
        assert fetch(server.url + "/").headers["X-Frame-Options"] == "DENY"
        assert fetch(server.url + "/pricing").headers["X-Own"] == "1"
        assert [immediate_urls(server, page) for page in ("/", "/pricing")] == [["/pricing"], ["/Case"]]


def test_each_site_of_one_nginx_gets_its_own_rules_or_none(plan, out):
    write(plan, "nginx", shop := out / "shop")
    write(plan_of(visits({"/": {"/post": 0.9}})), "nginx", blog := out / "blog")
    ports = {shop: free_port(), None: free_port()}
    http = (
        f'default_type text/html; include "{shop}/forefetch-http.conf"; include "{blog}/forefetch-http.conf";'
    )
    for folder, port in ports.items():
        include = f'include "{folder}/forefetch-server.conf";' if folder else ""
        http += (
            f"server {{ listen 127.0.0.1:{port}; access_log off; {include} location / {{ return 200 a; }} }}"
        )
    with servers.nginx(
        f'include "{blog}/forefetch-server.conf"; location / {{ return 200 a; }}', http=http
    ) as server:
        assert immediate_urls(server, "/") == ["/post"]
        with_rules, without = (fetch(f"http://127.0.0.1:{port}/pricing").headers for port in ports.values())
    assert with_rules.get_all("Speculation-Rules") == [publish(plan).pages["/pricing"]]
    assert without["Speculation-Rules"] is None
