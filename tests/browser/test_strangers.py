"""Only strangers fetch early: on each server, behind a shared cache, and on hosts that cannot tell."""

import json

import pytest

import forefetch
from forefetch import ForefetchError, UsageError
from forefetch.browser.targets.target import CREDENTIAL_HEADERS
from forefetch.visitor import client
from tests.browser.hosting import ALL_SERVERS, deployed, eagerness_of, rule_paths, rules_of
from tests.servers import fetch, open_folder
from tests.sites import OPEN_SHOP, PHONE, crawled, request, running_origin, table, visits
from tests.support import free_port

PAGE = b'<p><a id="pricing" href="/pricing">Pricing</a><p><a id="about" href="/about">About</a>'
PREFETCH = {"Sec-Purpose": "prefetch", "Sec-Speculation-Tags": '"forefetch-moderate", "forefetch-press"'}
STRANGERS = [{}, {"Cookie": "_ga=GA1.1.5; _gid=7"}, {"Cookie": "theme=dark; _ga=1"}]
OTHERS = [
    {"Cookie": "sid=1"},
    {"Cookie": "_ga=1; wordpress_logged_in_x=a"},
    {"Cookie": "Theme=dark"},
    {"Cookie": "_ga=1, sid=1"},
    {"Cookie": "nameless"},
    {"Authorization": "Basic YTpi"},
    {"Authorization": "token", "Cookie": "_ga=1"},
    *({name: "ann"} for name in CREDENTIAL_HEADERS),
]


@pytest.fixture(scope="module")
def site():
    with running_origin(body=PAGE) as origin:
        yield origin


@pytest.fixture(scope="module", params=ALL_SERVERS)
def server(request, model_file, site):
    options = {"anonymous_cookies": ["theme"]}
    with open_folder() as folder, deployed(request.param, model_file, folder / "it's", site, **options) as up:
        yield up


def test_only_strangers_get_early_rules(server):
    for headers in STRANGERS:
        assert eagerness_of(server, "/", headers) >= {"immediate", "moderate"}, headers
    for headers in OTHERS:
        assert eagerness_of(server, "/", headers) == {"conservative"}, headers


def test_a_strangers_copy_of_the_rules_is_not_confirmed_after_a_sign_in(server):
    url = server.url + rule_paths(fetch(server.url + "/"))[-1]
    first = fetch(url).headers
    assert (first["Cache-Control"], first["Last-Modified"]) == ("private, no-cache", None)
    assert fetch(url, {"If-None-Match": first["ETag"]}).status == 304
    assert b"conservative" in fetch(url, {"If-None-Match": first["ETag"], "Cookie": "sid=1"}).body


def test_a_cached_page_that_names_an_old_rule_file_gets_an_empty_one(server):
    old = server.url + "/forefetch/rules/0123456789abcdef.json"
    for headers in ({}, {"Cookie": "sid=1"}, {"User-Agent": PHONE}):
        assert json.loads(fetch(old, headers).body) == {"prefetch": []}


def test_a_personal_prefetch_by_our_rules_never_reaches_the_site(server, site):
    site.asked.clear()
    for headers in OTHERS:
        answer = fetch(server.url + "/pricing", PREFETCH | headers)
        assert (answer.status, answer.headers["Cache-Control"]) == (429, "no-store"), headers
    assert not site.asked
    assert fetch(server.url + "/pricing", PREFETCH).status == 200


def test_only_the_tags_of_early_rules_are_refused(server):
    rules = rules_of(server, "/") + rules_of(server, "/", OTHERS[0])
    assert {rule["eagerness"]: rule["tag"] for rule in rules}.items() >= {
        ("immediate", "forefetch-immediate"),
        ("moderate", "forefetch-moderate"),
        ("conservative", "forefetch-press"),
    }
    early = ['"forefetch-immediate"', 'null, "forefetch-eager"', '"forefetch"']  # the last is of version 0.2
    for tags in [*early, '"forefetch-press"', "null", '"forefetch-other"']:
        answer = fetch(server.url + "/pricing", PREFETCH | OTHERS[0] | {"Sec-Speculation-Tags": tags})
        assert answer.status == (429 if tags in early else 200), tags


def test_a_prefetch_is_told_its_tier_beside_the_sites_own_timing(server, site):
    site.answers["/timed"] = [(200, {"Server-Timing": "db;dur=5", "Cache-Control": "max-age=60"}, PAGE)]
    for tags, tiers in [
        ('"forefetch-press", "forefetch-eager", "forefetch-moderate"', ["eager"]),
        ('"forefetch-immediate"', ["immediate"]),
        ('null, "forefetch-press"', ["press"]),
        ('"forefetch-other"', []),
        (None, []),
    ]:
        answer = fetch(server.url + "/timed", PREFETCH | {"Sec-Speculation-Tags": tags} if tags else {})
        expected = ["db;dur=5", *(f"forefetch;desc={tier}" for tier in tiers)]
        assert sorted(answer.headers.get_all("Server-Timing")) == expected, tags
        assert "speculation" not in (answer.headers["Vary"] or "").lower()


@pytest.mark.parametrize(
    ("method", "target", "mode", "drops"),
    [
        ("POST", "/cart", "navigate", True),
        ("POST", "/graphql", "cors", True),
        ("POST", "/?wc-ajax=add_to_cart", "no-cors", True),
        ("POST", "/tracks/7/like", "cors", True),
        ("POST", "/anything", "no-cors", False),
        ("POST", "/_vercel/insights/view", "cors", False),
        ("POST", "/g/collect?v=2", "cors", False),
        ("GET", "/", "navigate", False),
    ],
)
def test_a_write_drops_the_browsers_prefetches_and_a_report_does_not(
    server, site, method, target, mode, drops
):
    site.answers["/cart"] = [(303, {"Location": "/"}, b"")]
    dropped = fetch(server.url + target, {"Sec-Fetch-Mode": mode}, method=method).headers["Clear-Site-Data"]
    assert dropped == ('"prefetchCache", "prerenderCache"' if drops else None)


def test_the_rules_header_survives_a_304(server, site):
    site.answers["/about?again"] = [(304, {"Content-Type": None, "ETag": '"a"'}, b"")]
    answer = fetch(server.url + "/about?again", {"If-None-Match": '"a"', "Cookie": "sid=1"})
    assert (answer.status, len(rule_paths(answer))) == (304, 1)


def test_pages_say_that_tracking_parameters_do_not_change_them(server):
    assert '"utm_source"' in fetch(server.url + "/", {"Accept": "text/html"}).headers["No-Vary-Search"]


def exported_eagerness(rows, target, out):
    done = forefetch.export(forefetch.train(table(crawled(rows))), target, out)
    documents = [json.loads(path.read_text()) for path in done.files if path.suffix == ".json"]
    return {rule["eagerness"] for document in documents for rule in document["prefetch"]}, done.plan


@pytest.mark.parametrize("target", ["headers", "speculation"])
@pytest.mark.parametrize(
    "sign",
    [
        {"url": "/logout", "status": 302},
        {"url": "/login"},
        {"url": "/my-account/orders"},
        {"url": "/pricing", "user": "ann"},
    ],
    ids=str,
)
def test_a_host_that_cannot_tell_waits_for_the_press_where_people_sign_in(out, target, sign):
    rows = visits(OPEN_SHOP) + [request(100 * n + 50, n, "/", "/") | sign for n in range(3)]
    eagerness, plan = exported_eagerness(rows, target, out)
    assert eagerness == {"conservative"}
    assert "cannot tell" in plan.refusal
    assert plan.estimate.choice("forefetch").saved_ms == pytest.approx(115)


@pytest.mark.parametrize("target", ["headers", "speculation"])
def test_a_host_that_cannot_tell_fetches_early_where_nobody_signs_in(out, target):
    probes = [request(100 * n + 50, 5000 + n, "/wp-login.php", status=404) for n in range(9)]
    assert exported_eagerness(visits(OPEN_SHOP) + probes, target, out)[0] >= {"immediate", "moderate"}


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.01)


@pytest.mark.parametrize("target", ["nginx", "urls"])
@pytest.mark.parametrize("refusal", [(404, {}, b""), (302, {"Location": "/login"}, b""), (403, {}, b"")])
def test_a_url_that_the_site_hides_from_a_stranger_is_not_named(model, out, origin, target, refusal):
    origin.answers["/pricing"] = [refusal]
    origin.answers["/"] = [(200, {"Set-Cookie": "sid=1"}, b"")]
    done = forefetch.export(model, target, out, site=origin.url)
    text = "".join(path.read_text() for path in done.files)
    assert "pricing" not in text
    assert "/docs" in text
    assert "is not shown to a stranger" in done.plan.excluded.filter(url="/pricing")["reason"].item()
    assert len(origin.targets) == len(set(origin.targets))
    assert not {"/login", "/logout"} & set(origin.targets)
    assert {asked.headers.get("cookie") for asked in origin.asked} <= {None, "sid=1"}  # a guest's at most
    assert origin.busiest == 1
    assert origin.asked[-1].time - origin.asked[0].time >= 0.1 * (len(origin.asked) - 2)  # the first connects


def test_a_busy_site_is_asked_again(model, out, origin, at_once):
    origin.answers["/pricing"] = [(503, {}, b""), (200, {}, b"")]
    assert "/pricing" in forefetch.export(model, "urls", out, site=origin.url).plan.pages


def test_a_site_that_is_down_or_shows_nothing_stops_the_export(model, out, origin, at_once):
    with pytest.raises(ForefetchError, match="is not answering"):
        forefetch.export(model, "nginx", out, site=f"http://127.0.0.1:{free_port()}")
    origin.answer = lambda target: (301, {"Location": "/elsewhere"}, b"")
    with pytest.raises(ForefetchError, match=r"status 301.*scheme and host"):
        forefetch.export(model, "nginx", out, site=origin.url)
    assert not out.exists()


@pytest.mark.parametrize(
    "site",
    ["127.0.0.1", "ftp://127.0.0.1", "http://127.0.0.1/a", "http://a:b@127.0.0.1", "http://127.0.0.1:x"],
)
def test_a_site_is_a_scheme_and_a_host(model, out, site):
    with pytest.raises(UsageError, match="--site takes"):
        forefetch.export(model, "nginx", out, site=site)
