"""Players, apps and package managers count for a cache, and never for browser rules."""

import polars as pl
import pytest

from forefetch.live.batch import RequestBatch
from forefetch.traffic.access import SIGNED_IN
from forefetch.traffic.bots.agents import is_bot, is_program
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety import SafetyRules
from forefetch.traffic.safety.judge import Judge
from forefetch.traffic.safety.token_levels import CLEAN, HOLDS_RANDOM_ID, HOLDS_TOKEN, token_levels
from tests.traffic.building import CHROME, clients, crowd, hit, readable, reader, table

PIP = 'pip/24.0 {"implementation":{"name":"CPython","version":"3.11.7"},"installer":{"name":"pip"}}'
KINDS = {
    "program": [
        "Lavf/59.27.100",
        "AppleCoreMedia/1.0.0.21E236 (iPhone; U; CPU OS 17_4 like Mac OS X; en_us)",
        "Shows/4.2 (Linux;Android 14) AndroidXMedia3/1.3.1",
        "VLC/3.0.20 LibVLC/3.0.20",
        "Roku/DVP-14.0 (14.0.0.4119-46)",
        "okhttp/4.12.0",
        "Dart/3.3 (dart:io)",
        "Shop/512 CFNetwork/1494.0.7 Darwin/23.4.0",
        "Tea Shop/3.2 (iPhone; iOS 17.4; Scale/3.00)",
        PIP,
        "npm/10.8.2 node/v20.20.2 linux x64 workspaces/false",
        "Debian APT-HTTP/1.3 (2.6.1)",
        "Apache-Maven/3.8.7 (Java 17.0.15; Linux 6.1)",
        "containerd/v1.7.13",
        "libdnf5 (Fedora Linux 41; container; Linux.x86_64)",
        "curl/8.6.0 Nix/2.18.1",
        "GolfLinks/3.1 CFNetwork/1404 Darwin/22.0.0",
    ],
    "bot": [
        "curl/8.5.0",
        "python-requests/2.31.0",
        "Go-http-client/1.1",
        "Prometheus/2.45.0",
        "gobuster/3.6",
        "Bitmovin Stream Monitor/1.0",
        "Docker Health Check",
        "UptimeMonitor/2 okhttp/4.12.0",
        "FeedReader/7 CFNetwork/1494.0.7 Darwin/23.4.0",
        "Mozilla/5.0 (compatible; bingbot/2.0)",
    ],
    "browser": [CHROME, "Opera/9.80 (X11; Linux) Presto/2.12", "MobileSafari/604.1 CFNetwork/1494.0.7", ""],
}


@pytest.mark.parametrize(("kind", "agent"), [(kind, agent) for kind in KINDS for agent in KINDS[kind]])
def test_an_agent_shows_its_kind(kind, agent):
    bot, program = pl.select(a=is_bot(pl.lit(agent)), b=is_program(pl.lit(agent))).row(0)
    assert kind == ("bot" if bot else "program" if program else "browser")


def calls(urls, agent, pause=0.02, count=6, **fields):
    return [
        hit(n * 100 + step * pause, url, None, f"198.19.0.{n}", agent=agent, **fields)
        for n in range(count)
        for step, url in enumerate(urls)
    ]


@pytest.mark.parametrize(
    ("agent", "urls"),
    [(PIP, [f"/simple/p{n}/" for n in range(150)]), ("okhttp/4.12.0", [f"/v1/teas/{n}" for n in range(150)])],
)
def test_a_hurried_program_counts_for_a_cache_and_for_no_browser(agent, urls):
    traffic = prepare(table(*crowd(), *calls(urls, agent)))
    rows = readable(traffic).filter(pl.col("url").is_in(urls))
    assert rows.height == 6 * len(urls)
    assert not rows.select(pl.any_horizontal("view", "click").any()).item()
    judge, asked = Judge(UrlFacts.count(traffic)), pl.Series([urls[0], "/a"])
    assert judge.reasons(asked, "cache").to_list() == [None, None]
    for purpose in ("link", "publish", "preload"):
        assert judge.reasons(asked, purpose).to_list() == ["was seen from too few addresses", None]


@pytest.mark.parametrize("urls", [["/", "/a/", "/b.html"], ["/robots.txt", "/v1/teas/1"]])
def test_a_scraper_is_no_app_for_using_an_apps_library(urls):
    assert clients(prepare(table(*crowd(), *calls(urls, "okhttp/4.12.0")))) == clients(
        prepare(table(*crowd()))
    )


@pytest.mark.parametrize(
    ("agent", "url", "counts"),
    [("Lavf/59.27.100", "/film.mp4", True), (CHROME, "/v/seg-1.m4s", True), (CHROME, "/book.pdf", False)],
)
def test_a_range_counts_where_a_player_waits_for_it(agent, url, counts):
    traffic = prepare(table(*calls([url], agent, status=206)))
    assert traffic.requests.height == 6 * counts


def browsing(hosts):
    return [
        row
        for user in range(6)
        for n, host in enumerate(hosts)
        for row in reader(
            user * 9000 + n * 99,
            ["/", "/a"],
            f"10.0.0.{user}",
            site=f"https://{host}",
            host=host,
            user=f"u{user}",
        )
    ]


@pytest.mark.parametrize(
    ("hosts", "is_proxy"),
    [
        ([f"www.site{n}.example" for n in range(12)], True),
        ([f"www.site{n}.co.uk" for n in range(12)], True),
        ([f"app{n}.corp.example" for n in range(12)], False),  # behind one sign-in
        ([f"app{n}.abc.io" for n in range(12)], False),
        ([f"app{n}.internal" for n in range(12)], False),
        ([f"10.0.1.{n}:8080" for n in range(12)], False),
    ],
)
def test_the_names_of_a_forward_proxys_users_are_no_sign_ins(hosts, is_proxy):
    traffic = prepare(table(*browsing(hosts)))
    verdict = Judge(UrlFacts.count(traffic), SafetyRules(hosts="*")).reasons(
        pl.Series([f"http://{hosts[0]}/a"]), "cache"
    )
    assert (traffic.profile.forward_proxy, verdict[0] is None) == (is_proxy, is_proxy)


def test_sites_that_ask_for_the_names_themselves_are_behind_no_forward_proxy():
    hosts = [f"staging.client{n}.example" for n in range(12)]
    challenges = [hit(-1, "/", None, "10.0.0.0", host=host, status=401) for host in hosts]
    assert not prepare(table(*challenges, *browsing(hosts))).profile.forward_proxy


def with_members(count, how):
    """Strangers, and members who also read /roadmap, which an app calls too."""
    if how == "named":
        members = crowd(count, ("/", "/roadmap"), "10.9.0", user="ann")
    else:
        members = crowd(count, ("/", "/roadmap"), "10.9.0")
        members += [
            hit(n * 100 + 5, "/login", "/", f"10.9.0.{n + 1}", method="POST", status=302)
            for n in range(count)
        ]
    rows = [*crowd(), *members, *calls(["/roadmap"], "okhttp/4.12.0")]
    return Judge(UrlFacts.count(prepare(table(*sorted(rows, key=lambda row: row["time"])))))


@pytest.mark.parametrize("how", ["named", "signed in"])
def test_an_app_does_not_make_a_members_page_public(how):
    judge, page = with_members(8, how), pl.Series(["/roadmap"])
    assert all(judge.reasons(page, purpose)[0] for purpose in ("publish", "link")) and judge.hidden(page)[0]


def test_one_member_s_visit_takes_nothing_from_programs():
    assert with_members(1, "named").reasons(pl.Series(["/roadmap"]), "cache")[0] is None


@pytest.mark.parametrize(
    ("url", "level"),
    [
        ("/pool/main/libx11-6_1.8.4-2+deb12u2_amd64.deb", CLEAN),
        ("/linux-64/tzdata-2024a-h0c530f3_0.conda", CLEAN),
        ("/destroy/-/destroy-1.2.0.tgz", CLEAN),
        ("/d/x7Kq2Zp9Lw4Rt6BnQq81.whl", HOLDS_RANDOM_ID),
        ("/share/x7Kq2Zp9Lw4Rt6BnQq81.deb", HOLDS_TOKEN),
        ("/get?from=/a&t=x7Kq2Zp9Lw4Rt6BnQq81&f=a-1.0.deb", HOLDS_TOKEN),
        ("/a?b=/c/-/d-1.0.0&action=delete&e=.tgz", HOLDS_TOKEN),
        ("/admin/-/backup-1.tgz", HOLDS_TOKEN),
    ],
)
def test_only_a_package_s_own_name_passes_for_harmless(url, level):
    assert token_levels(pl.Series([url]))[0] == level


def test_the_cookie_holders_of_our_own_proxy_are_no_user_of_a_forward_proxy():
    members = table(*browsing([f"www.site{n}.example" for n in range(12)]))
    batch = RequestBatch.of_table(members)._replace(personal=[True] * members.height)
    traffic = prepare(batch.table())
    assert not traffic.profile.forward_proxy
    for one in (traffic, prepare(batch.table(), profile=prepare(members).profile)):
        assert (one.requests["access"] & SIGNED_IN).min() == SIGNED_IN
