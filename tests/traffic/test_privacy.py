import random
import string

import polars as pl
import pytest

from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety import excluded
from forefetch.traffic.safety.judge import Judge
from forefetch.traffic.safety.redaction import without_private_names
from forefetch.traffic.safety.url_rules import holds_secret
from tests.traffic.building import crowd, hit, reader, table

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PAGE, MAIL = "/team/falcon", "https://mail.google.com/"


def readers(page=PAGE, time=5000, **fields):
    return [row for n in range(6) for row in reader(time + n * 99, ["/", page], f"198.18.7.{n}", **fields)]


def opened(url, source=MAIL):
    """Six people open it from outside the site."""
    rows = [(hit(n * 50, url, source, f"198.18.8.{n}"), f"198.18.8.{n}") for n in range(6)]
    return [one for row, client in rows for one in (row, hit(400, "/site.css", url, client))]


def crawl(status, time=9000, url=PAGE):
    return [hit(time, url, None, "66.249.66.1", agent=GOOGLEBOT, status=status)]


def facts_of(hits):
    return UrlFacts.count(prepare(table(*crowd(30), *hits)))


def each_reader(url, **fields):
    return [hit(5001 + n * 99, url, "/", f"198.18.7.{n}", **fields) for n in range(6)]


PRIVATE = {
    "its readers had signed in": readers() + each_reader("/user/login", method="POST", status=303),
    "its readers came back from a provider": readers() + each_reader("/auth/x/callback?code=1", status=302),
    "its readers see the admin bar": readers() + each_reader("/wp-includes/css/admin-bar.min.css?ver=6"),
    "only named users get it": readers(user="ann"),
    "a crawler is refused": readers() + crawl(403),
    "a crawler is asked for a password": readers() + crawl(401, time=0),
    "a crawler is sent to sign in": readers() + crawl(302),
    "a crawler is told that there is no such page": readers() + crawl(404, time=5200),
    "a person is sent to sign in": [*readers(), hit(50, PAGE, "/", "198.18.1.1", status=302)],
    "it lies under a path that refuses": readers() + readers("/team", 7000) + crawl(403, url="/team"),
}


@pytest.mark.parametrize("evidence", PRIVATE)
def test_a_private_page_is_not_fetched_or_named(evidence):
    hits = PRIVATE[evidence] + opened("/login?next=%2Fteam%2Ffalcon")
    judge, urls = Judge(facts_of(hits)), pl.Series([PAGE, "/a"])
    for purpose in ("publish", "link", "cache"):
        assert judge.reasons(urls, purpose).is_null().to_list() == [False, True]
    shown = (
        without_private_names(urls, pl.Series(judge.hidden(urls))),
        excluded(judge.facts, "publish")["url"],
        [one.pattern for one in judge.routes()],
    )
    assert "falcon" not in repr([*map(list, shown), judge.exclusions()])


PUBLIC = {
    "only an account page is private": readers() + readers("/settings", 7000) + crawl(302, url="/settings"),
    "its readers failed to sign in": readers() + each_reader("/user/login", method="POST"),
    "members read it, and so does a crawler": readers(user="ann") + crawl(200),
    "it was asked for before it was published": crawl(404, time=0) + readers(),
    "a firewall refuses a bot everything": readers() + crawl(403) + crawl(403, url="/robots.txt"),
    "its readers also read about signing out": readers() + readers("/t/logout-button-missing/7", 6000),
}


@pytest.mark.parametrize("evidence", PUBLIC)
def test_a_public_page_stays_public(evidence):
    assert Judge(facts_of(PUBLIC[evidence])).reasons(pl.Series([PAGE]), "publish").to_list() == [None]


def test_a_crawlers_refusal_counts_when_it_is_in_another_part_of_the_log():
    parts = [facts_of(crawl(403)), facts_of(readers())]
    for merged in (UrlFacts.merge(parts), UrlFacts.merge(parts[::-1])):
        assert Judge(merged).hidden(pl.Series([PAGE, "/a"])).tolist() == [True, False]


def test_a_random_name_is_private_unless_the_site_links_to_it():
    judge = Judge(facts_of(opened("/v/k3Jx9QmP") + readers("/w/x7Kq2PzB") + opened("/spring-sale")))
    assert judge.hidden(pl.Series(["/v/k3Jx9QmP", "/w/x7Kq2PzB", "/spring-sale"])).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "letters", [string.ascii_letters + string.digits, string.ascii_lowercase + string.digits]
)
def test_every_link_of_a_folder_of_tokens_is_private(letters):
    chance = random.Random(0)
    urls = [f"/v/{''.join(chance.choices(letters, k=8 + n % 8))}" for n in range(20)] + ["/v/bananama"]
    assert Judge(facts_of([row for url in urls for row in opened(url)])).hidden(pl.Series(urls)).all()


def test_secrets_are_told_from_ids_and_file_hashes():
    secrets = (
        "/a?token=1 /a;jsessionid=1A /u/ann%40example.org /reset/k3Jx9QmP /share/k3Jx9QmP /a?key=k3Jx9QmP"
    )
    others = "/product/7 /logo@2x.png /@ann /app.5f4dcc3b5aa765d6.js /s/x7kq2p/tea /watch?v=dQw4w9WgXcQ"
    assert holds_secret(pl.Series(secrets.split())).all()
    assert not holds_secret(pl.Series(others.split())).any()
