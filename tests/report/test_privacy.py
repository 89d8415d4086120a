import json
import re

import polars as pl
import pytest

import forefetch
from forefetch.cli.sites import print_summary
from forefetch.report.redaction import legible
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.redaction import redacted
from tests.report.logs import client, tour
from tests.support import public_file
from tests.traffic.building import hit, reader, table

TOKEN = "9f8e7d6c5b4a39281706f5e4"
SECRETS = {
    f"/reset?token={TOKEN}": "/reset?token=…",
    f"/reset/{TOKEN}": "/reset/…",
    f"/{TOKEN}": "/…",
    f"/cart?{TOKEN}": "/cart?…",
    f"/cart?{TOKEN}=1": "/cart?…",
    f"/unsubscribe/{TOKEN}/now": "/unsubscribe/…",
    f"/shop;jsessionid={TOKEN}": "/…",
    f"/files/report.pdf?k={TOKEN}": "/…?k=…",
    f"http://user:{TOKEN}@other.example/x": "/…",
    "/logout/aZ3kQ9": "/logout/…",
    "/people/ann%40mail.example": "/people/…",
    "/whois/203.0.113.9": "/whois/…",
    "/whois?ip=2001%3Adb8%3A%3A7": "/whois?ip=…",
}


def shown(url, people, **fields):
    rows = [hit(n, url, client=client(n), **fields) for n in range(people)]
    traffic = prepare(table(hit(0, "/"), *rows), keep_bots=True)
    site = JudgedSite(UrlFacts.count(traffic))
    return legible(redacted(pl.Series([url]), site.facts.frame, site.hidden)[url])


@pytest.mark.parametrize(("url", "expected"), SECRETS.items())
def test_a_secret_stays_hidden_however_many_know_it(url, expected):
    assert shown(url, people=30) == expected


@pytest.mark.parametrize(
    ("url", "alone", "by_many"),
    [
        ("/users/ann-smith/photos", "/users/…", "/users/ann-smith/photos"),
        ("/search?q=rash", "/search?q=…", "/search?q=rash"),
        ("/wp-login.php", "/wp-login.php", "/wp-login.php"),
        ("/caf%C3%A9", "/…", "/café"),
        ("/a%E2%80%AEb", "/…", "/a\\u202eb"),
    ],
)
def test_what_one_person_asked_for_is_cut_short(url, alone, by_many):
    assert (shown(url, people=1), shown(url, people=30)) == (alone, by_many)


def test_a_busy_action_that_only_redirects_can_be_recognised():
    assert shown("/cart/add?tea=assam", people=30, status=302) == "/cart/add?tea=…"


@pytest.mark.parametrize("safety", [{}, {"allow": ["."], "min_addresses": 1}, {"deny": ["reset"]}])
def test_no_section_gives_away_a_token_or_a_visitor(analyze, safety):
    """The secrets are the site's most visited pages, the main path, and one visitor's habit."""
    secrets = [url for url in SECRETS if url.startswith("/")]
    rows = tour([*secrets, "/"], people=60, pause=5)
    rows += [row for n in range(15) for row in reader(n * 977 + n * n * 61, secrets[:2], "203.0.113.77")]
    analysis = analyze(table(*rows), safety=forefetch.SafetyRules(**safety), keep_bots=True)
    listings = analysis.findings.listings
    assert listings.habits.height and listings.paths.height and listings.excluded.examples.height
    text = analysis.report_file.read_text(encoding="utf-8") + json.dumps(analysis.to_dict())
    assert "/reset/…" in text
    for private in (TOKEN, "aZ3kQ9", "mail.example", "203.0.113.", "198.18.", "db8%3A", "db8:"):
        assert private not in text


def test_a_private_repository_is_in_no_output(analyze, capsys):
    analysis = analyze(public_file("apps/gitea.log.gz"))
    print_summary(analysis)
    text = analysis.report_file.read_text("utf-8") + json.dumps(analysis.to_dict()) + capsys.readouterr().out
    assert "/alice/widgets" in text
    assert re.findall("falcon|acquisition", text) == []


def test_a_members_page_and_a_denied_one_are_in_no_output(analyze, capsys):
    members = tour(["/", "/board/takeover-memo", "/launch-plan"], people=100, user="ann")
    rows = tour(["/", "/a", "/launch-plan"]) + [
        row | {"client": "198.19" + row["client"][6:]} for row in members
    ]
    analysis = analyze(table(*rows), safety=forefetch.SafetyRules(deny=["^/launch"]))
    print_summary(analysis)
    text = analysis.report_file.read_text("utf-8") + json.dumps(analysis.to_dict()) + capsys.readouterr().out
    assert re.findall("takeover|/board|launch|PATTERN\\b", text) == []


def test_skipped_lines_and_folders_stay_out_of_the_report(analyze, demo_log, tmp_path):
    log = tmp_path / "home-of-ann" / "access.log"
    log.parent.mkdir()
    lines = demo_log.read_text().splitlines(keepends=True)[:300]
    log.write_text("".join(lines) + "password of 203.0.113.5 is hunter2\n")
    analysis = analyze(log)
    assert sum(analysis.findings.log.skipped.values()) == 1
    report = analysis.report_file.read_text(encoding="utf-8")
    assert not [private for private in ("hunter2", "home-of-ann", tmp_path.name) if private in report]
