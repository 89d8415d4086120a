"""Each broken install has its cause named, and nothing else is blamed."""

import shutil

import pytest

from forefetch.browser.published import HOVER_PATH, RULES_TYPE
from forefetch.traffic.observations import Observations
from tests.browser.hosting import BEACON, LOADER, behind_nginx, behind_static_host
from tests.checking.shop import LINKS, SIGN_IN, assert_only_fault, checked, exported, said, serve, through
from tests.servers import fetch, nginx
from tests.sites import SHOP, START

HIDE = "proxy_hide_header Speculation-Rules;"
REPLACE = HIDE + "add_header Speculation-Rules '{}';"
IF_PREFETCH = "if ($http_sec_purpose) {{ {} }}"
ANSWER = "types {{ }} default_type " + RULES_TYPE + "; return 200 '{}';"
CACHE = "proxy_cache_path cache keys_zone=all:1m;"
KEEP = "proxy_cache all; proxy_cache_valid 1h; proxy_ignore_headers Cache-Control Vary;"
LIFETIME = "proxy_hide_header Cache-Control; add_header Cache-Control max-age=600;"
SPEED_BRAIN = "add_header cf-speculation-refused 'prefetch refused: not eligible' always; return 503;"


@pytest.fixture(autouse=True)
def _plain_pages(site):
    serve(site)


@pytest.mark.parametrize(
    ("lines", "own", "name", "words"),
    [
        (HIDE + "add_header CF-Ray 1;", "", "header", ["stripped", "Cloudflare"]),
        (HIDE + "add_header Age 9;", "", "header", ["Purge"]),
        (REPLACE.format("/forefetch/rules/hover.json"), "", "header", ["malformed", "double quotes"]),
        (REPLACE.format('"/forefetch/rules/hover.json",'), "", "header", ["malformed"]),
        (REPLACE.format('"/cdn-cgi/speculation"'), "", "header", ["Speed Brain"]),
        (REPLACE.format('"/plugin.json"'), "", "header", ["/plugin.json", "replaces"]),
        (IF_PREFETCH.format(SPEED_BRAIN), "", "prefetch", ["Speed Brain", "not eligible"]),
        (IF_PREFETCH.format("return 403;"), "", "prefetch", ["status 403", "Sec-Purpose"]),
        ("", "return 404;", "rule-files", ["status 404", "--install-path"]),
        ("", "return 403;", "rule-files", ["status 403", "read"]),
        ("", "return 302 /login;", "rule-files", ["redirect to /login"]),
        ("", "rewrite ^ /index.php last;", "rule-files", ["catch-all"]),
        ("", "return 200 '{\"prefetch\":[]}';", "rule-files", ["type is application/json"]),
        ("", ANSWER.format('{"prefetch":[{"wh'), "rule-files", ["not valid JSON"]),
        ("", ANSWER.format('{"prefetch":[{"urls":["/"]}]}'), "rule-files", ["not one that forefetch writes"]),
        ("", "add_header Content-Encoding br;", "rule-files", ["compression is broken"]),
        ("", ANSWER.format('{"prefetch":[]}'), "tier", ["hold no rule"]),
        ("", LIFETIME + "proxy_hide_header Vary;", "caching", ["max-age=600", "Vary: Cookie"]),
        ("", "proxy_set_header Cookie '';", "members", ["gets the rules that fetch before the press"]),
        ("proxy_set_header Sec-Speculation-Tags '';", "", "members", ["status 200 and not 429"]),
        ("add_header Content-Security-Policy sandbox;", "", "csp", ["allow-same-origin"]),
    ],
)
def test_something_in_front_of_a_good_install(good, lines, own, name, words):
    with through(good, lines, own) as cdn:
        assert_only_fault(checked(cdn), name, *words)


@pytest.mark.parametrize(
    ("lines", "own", "name", "word"),
    [
        ("add_header Speculation-Rules '\"/cdn-cgi/speculation\"';", "", "prefetch", "Speed Brain"),
        ("", LIFETIME, "caching", "after the sign-in"),
        ("if ($uri = /forefetch/beacon.js) { return 404; }", "", "scripts", "status 404"),
        ("if ($uri ~ /[.]) { return 403; }", "", "beacons", "status 403"),
        ("add_header Content-Security-Policy \"default-src 'none'\";", "", "csp", "beacon.js"),
    ],
)
def test_what_leaves_the_rules_working_is_only_advice(good, lines, own, name, word):
    with through(good, lines, own) as cdn:
        result = checked(cdn)
    assert not result.faults
    assert word in said(result, "advice")[name]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (IF_PREFETCH.format("return 204;"), "status 204"),
        (IF_PREFETCH.format("return 200 no;"), "type text/plain"),
        ("default_type text/html;" + IF_PREFETCH.format("return 200 '';"), "an empty page"),
        (IF_PREFETCH.format("return 302 /blocked;"), "a redirect to /blocked"),
    ],
)
def test_a_prefetch_that_is_turned_away_without_an_error(good, lines, words):
    with through(good, lines) as cdn:
        assert words in said(checked(cdn), "fault")["prefetch"]


def test_a_prefetch_may_be_redirected_to_get_a_cookie(good):
    with through(good, IF_PREFETCH.format("add_header Set-Cookie _ga=1; return 302 /;")) as cdn:
        assert "prefetch" in said(checked(cdn), "ok")


def test_large_rule_files(good):
    padded = ANSWER.format('{"prefetch":[]}' + " " * 2000)
    with through(good, own=padded) as cdn:
        assert "gzip_types" in said(checked(cdn), "advice")["size"]
    with through(good, f"gzip on; gzip_types {RULES_TYPE};", padded) as cdn:
        assert "2,015 bytes, sent as" in said(checked(cdn), "ok")["size"]


def test_a_shared_cache_that_keeps_the_rule_files(good):
    with through(good, own=KEEP, http=CACHE) as cdn:
        assert "gives one visitor's rules to another" in said(checked(cdn), "fault")["caching"]
    whatever_the_query = KEEP + "proxy_cache_key $uri; add_header X-Cache $upstream_cache_status;"
    with through(good, own=whatever_the_query, http=CACHE) as cdn:
        fetch(cdn.url + HOVER_PATH, {"Cookie": "forefetch_member=1"})
        assert_only_fault(checked(cdn), "tier", "a cache gives out a member's rule file")


def test_a_gateway_that_signs_everyone_in(good):
    with through(good, "proxy_set_header X-Api-Key 1;") as gateway:
        faults = said(checked(gateway), "fault")
    assert "gateway" in faults["prefetch"]
    assert "takes even a visitor without cookies for a member" in faults["tier"]


def test_tags_that_the_server_does_not_know(good):
    """As when the rule files are of another version than the configuration that is loaded."""
    swap = f"sub_filter_types {RULES_TYPE}; sub_filter_once off; sub_filter forefetch-moderate forefetch-new;"
    with through(good, own=swap + "proxy_set_header Accept-Encoding '';") as cdn:
        result = checked(cdn)
    assert_only_fault(result, "members", "reload it")
    assert "do not name their tiers" in said(result, "advice")["rule-files"]


def test_nothing_is_installed(site):
    assert_only_fault(checked(site), "header", "no export is installed")


def test_one_location_that_hides_the_header(rules, site):
    onward = f"proxy_pass {site.url};"
    own = f"location / {{ {onward} }} location /post/ {{ {onward} add_header X-Frame-Options DENY; }}"
    with nginx(
        f"include {rules}/forefetch-server.conf; {own}", http=f"include {rules}/forefetch-http.conf;"
    ) as server:
        assert_only_fault(checked(server), "header", " /post/ba-gu: there is no", "forefetch-headers.conf")


def test_links_that_no_rule_takes(good, site, shop_model):
    serve(site, '<a href="/en/shop/1">Elsewhere</a><a href="/pricing/logout">Leave</a>')
    assert_only_fault(checked(good), "tier", "no link fits a rule", "/en/shop/1")
    serve(site, f'<nav class="no-prefetch"><ul><li>{LINKS}</ul></nav>')
    assert_only_fault(checked(good), "tier", "marked")
    serve(site, "<div id=app></div>")
    advice = said(checked(good, model=shop_model), "advice")
    assert "no links" in advice["tier"]
    assert "leave out /post/" in advice["coverage"]
    assert "beacon.js is not loaded" in advice["scripts"]
    assert "after a write to an nginx location" in advice["scripts"]


def test_a_cookie_that_makes_everyone_a_member(good, site, out):
    with behind_nginx(exported("nginx", out, SHOP), site) as server:
        assert "Any unknown cookie" in said(checked(server), "advice")["tier"]
        serve(
            site,
            headers={"Set-Cookie": "_ga=1"},
            others={"/about": (200, {"Set-Cookie": "csrf=secret"}, b"")},
        )
        result = checked(server)
    assert_only_fault(result, "tier", "a pointer and a phone", "the cookie csrf,", "--anonymous-cookie")
    assert "secret" not in str(result)
    serve(site, headers={"Set-Cookie": "jwt=guest"})
    assert_only_fault(checked(good), "tier", "the cookie jwt,", "always takes that name")


def test_a_sign_in_cookie_that_everyone_has(site, out):
    serve(site, headers={"Set-Cookie": "sid=1"})
    with behind_nginx(exported("nginx", out, SHOP, signed_in_cookies=["sid"]), site) as server:
        assert_only_fault(checked(server), "tier", "the cookie sid,", "was given it as --signed-in-cookie")


def test_pages_that_do_not_fit_the_sign_in_selector(site, out):
    observed = Observations(time=START, sign_in_selector='a[href^="/login"]')
    with behind_nginx(exported("nginx", out, SHOP, observed=observed), site) as server:
        serve(site, LINKS + SIGN_IN, others={"/about": (200, {}, LINKS.encode())})
        result = checked(server)
        assert (result.faults, "early on /about," in said(result, "advice")["tier"]) == ([], True)
        serve(site, LINKS + '<a href="/account/enter">Sign in</a>')
        assert_only_fault(checked(server), "tier", 'lack of the sign-in link a[href^="/login"]', "--site")
        serve(site, LINKS + SIGN_IN + '<form hidden action="/logout"></form>')
        assert_only_fault(checked(server), "tier", "to sign out")


def test_an_experiment_without_its_script(rules, site, out):
    with behind_nginx(exported("nginx", out, control=0.1), site) as server:
        serve(site, headers={"Content-Security-Policy": "connect-src 'none'"})
        assert_only_fault(checked(server), "csp", "connect-src blocks the request for /.forefetch/timing")
        serve(site)
        shutil.copy(rules / "forefetch/beacon.js", out / "forefetch")
        assert_only_fault(checked(server), "scripts", "not the script of the export")
        exported("nginx", out, control=0.1, against="plain")
        shutil.copy(
            exported("nginx", out.parent / "old", control=0.1) / "forefetch/beacon.js", out / "forefetch"
        )
        assert_only_fault(checked(server), "scripts", "not the script of the export")


def test_a_static_host_of_a_site_with_a_sign_in(site, out):
    with behind_static_host(exported("headers", out, SHOP), site) as server:
        result = checked(server)
    assert (result.faults, "only press rules were exported" in said(result, "advice")["tier"]) == ([], True)


@pytest.fixture(scope="module")
def static(folder, site):
    with behind_static_host(exported("speculation", folder / "speculation"), site) as server:
        yield server


def test_the_loader(static, site):
    assert_only_fault(checked(static), "header", "forefetch.js is served, but not loaded")
    serve(site, LINKS + LOADER, others={"/about": (200, {}, LINKS.encode())})
    assert_only_fault(checked(static), "header", " /about: other pages load forefetch.js")
    serve(site, LINKS + LOADER + SIGN_IN)
    assert "may sign in at /login" in said(checked(static), "advice")["members"]
    assert_only_fault(checked(site), "scripts", "forefetch.js gets a page of the site")
    plain = "add_header X-Content-Type-Options nosniff; add_header Content-Type text/plain;"
    with through(static, f"if ($uri ~ js$) {{ {plain} }}") as cdn:
        assert_only_fault(checked(cdn), "scripts", "text/plain with nosniff")


# Each verdict is Chromium's.
@pytest.mark.parametrize(
    ("policy", "blocked"),
    [
        ("script-src 'self' 'inline-speculation-rules'", ""),
        ("script-src 'none'; script-src-elem 127.0.0.1:*/forefetch/ 'unsafe-inline'", ""),
        ("script-src 'nonce-Ours' 'strict-dynamic'", ""),
        ("script-src 'self'", "Add 'inline-speculation-rules' to script-src"),
        ("default-src 'self' 'inline-speculation-rules'", "to a script-src"),
        ("script-src 'self' 'inline-speculation-rules' 'nonce-other'", "nonce"),
        ("img-src *, script-src 127.0.0.1 'unsafe-inline'", "script-src blocks /forefetch/forefetch.js"),
        ("default-src 'none'; script-src 'nonce-Ours'", "connect-src"),
        ("require-trusted-types-for 'script'", "trusted-types"),
    ],
)
def test_the_loader_under_a_content_security_policy(static, site, policy, blocked):
    serve(
        site,
        LOADER.replace("async", "nonce=Ours") + '<a href="/about"></a>',
        {"Content-Security-Policy": policy},
    )
    result = checked(static)
    if blocked:
        assert_only_fault(result, "csp", blocked)
    else:
        assert (result.faults, "csp" in said(result, "ok")) == ([], True)


def test_a_policy_in_a_meta_tag(static, site):
    serve(
        site,
        f"<meta http-equiv=Content-Security-Policy content=\"script-src 'self'\">{LOADER}{LINKS}{BEACON}",
    )
    assert_only_fault(checked(static), "csp", "inline-speculation-rules")
