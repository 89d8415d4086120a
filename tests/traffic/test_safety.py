from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forefetch.errors import UsageError
from forefetch.traffic.clock import timeline_of
from forefetch.traffic.encoding.keys import stable_key
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.outcomes import SUCCESS, outcome_of_get
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety.judge import Judge, excluded
from forefetch.traffic.safety.online import OnlineSafetyFilter
from forefetch.traffic.safety.point_in_time import PointInTimeFilter
from forefetch.traffic.safety.response_rules import observations
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.traffic.split import split
from tests.traffic.building import START, crowd, hit, table

DAY = 86400


def popular(url, time=0, **fields):
    return [hit(time, url, None, f"198.18.0.{n}", **fields) for n in range(1, 7)]


def facts_of(*hits):
    return UrlFacts.count(prepare(table(*hits), keep_bots=True))


def reasons(hits, purpose="publish", **rules):
    facts = facts_of(*hits)
    return dict(zip(facts.frame["url"], Judge(facts, SafetyRules(**rules)).known(purpose), strict=True))


NEVER = {
    "action": """/logout /user/LogOut /%6Cogout /%256cogout /sign_out.php /?logout=1 /main.pl?logout.x=1
        /wp-login.php?action=logout /cart /cart/add?id=1 /shop/?add-to-cart=5 /addToCart/3
        /posts/7/delete /deleteItem.aspx?id=3 /item_delete.php /remove-item-from-list
        /newsletter/unsubscribe /vote?id=4 /poll/upvote/3 /confirm-your-email-address /x?do=7
        /index.php?option=com_user&task=save /a?delete=3 /like/4 /logout/x.png
        /unsubscribe.gif?u=1 /?apply_coupon=X /?undo_item=3 /?setCurrency=EUR /discount/SUMMER /i18n/setlang/
        /ADDITEM.ASP?id=1 /updatecart.php /removefromcart/3 /deletephoto.php /delete2.php /buynow/3
        /notifications/mark-all-as-read /groups/3/leave /viewtopic.php?t=3&watch=topic /impersonate/3
        /delete-saved-search-alert /products/remove-selected /products/view-cart /tags/delete-all
        /click-here-to-log-out /remove-old-build-artifacts?id=3 /a?action=view&do=delete
        /d%C3%A9connexion /D%25C3%25A9connexion /cerrar-sesi%C3%B3n /sair /wyloguj /l%C3%B6schen/3
        /%D0%92%D1%8B%D0%B9%D1%82%D0%B8 /koszyk /carrinho""",
    "account": """/admin /wp-admin/ /administrator/index.php /my-account/orders /account
        /checkout/step2 /login /wp-login.php /users/sign_in /index.php?route=checkout/checkout
        /settings /password/forgot /checkouts/cn/a /onestepcheckout/ /order-received/5/ /ucp.php /user
        /sessions /wiki/Special:Watchlist /userlogin.php /minha-conta /blog/admin-panel""",
    "token, session id": """/a?token=1 /a?access_token=x /a?x=1&PHPSESSID=abc /a;jsessionid=1A
        /a?_wpnonce=3 /a?X-Amz-Signature=f /(S(lit3py55t21z5v55vlm25s55))/a.aspx
        /u/someone@example.org /a?to=someone%40example.org /a?apiKey=1
        /r/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln /a.png?token=3""",
    "token": """/d/5f4dcc3b5aa765d61d8327deb882cf99 /s/Xk3pQ9zR2mT7vB4nL8 /a?sid=9
        /a?key=abc /x/123e4567-e89b-12d3-a456-426614174000""",
    "another host": r"//b.example/x /\b.example/x /%2Fb.example http://b.example/ javascript:x",
    "well-formed": "/a/../b /.//other.example /a/%2e%2e/b /%09/other.example /a%0d%0aSet-Cookie:x /"
    + "a/" * 1000,
}
UNPUBLISHED = {
    "feed": "/feed/ /comments/feed/ /rss.xml /?feed=rss2 /blog.atom",
    "background": """/wp-json/ /api/v1/items /xmlrpc.php?rsd /post/?relatedposts=1
        /wp-includes/wlwmanifest.xml /data.json /post/embed/""",
    "download": "/paper.pdf /files/a.tar.gz /download.php?file=3",
    "not a page": """/site.css /icons/cart.svg /js/login.js?v=3 /logo@2x.png /app.5f4dcc3b5aa765d61d83.js
        /hero@dark.png /cdn/gift-basket.jpg?v=1&width=300 /static/admin/css/base.css""",
}
HARMLESS = [
    "/",
    "/pricing",
    "/blog/how-to-delete-a-branch",
    "/blog/delete-duplicate-rows-in-sql-server",
    "/news/senate-vote-on-budget-delayed",
    "/help/how-to-unsubscribe-from-junk-mail",
    "/products/wicker-basket",
    "/wiki/Mark_Twain",
    "/list?sort=order",
    "/shops?country_code=fr",
    "/ajax-amsterdam/news",
    "/archive/2020",
    "/cartoons/",
    "/devoted-readers",
    "/accounting/",
    "/address",
    "/catalog-outlet",
    "/popup.php?choix=2",
    "/shuttle/missions/sts-71/mission-sts-71.html",
    "/docs/api/",
    "/index.php?action=view&id=3",
    "/caf%C3%A9",
    "/2015/03/19/apache-spark-quick-guide/",
    "/downloads/",
    "/@someone",
    "/products?page=2&sort=price",
]


@pytest.mark.parametrize("purpose", ["cache", "personal", "publish", "preload"])
@pytest.mark.parametrize("words", NEVER)
def test_some_urls_are_never_fetched_ahead(words, purpose):
    found = reasons([row for url in NEVER[words].split() for row in popular(url)], purpose)
    assert [url for url in NEVER[words].split() if words not in (found[url] or "")] == []


@pytest.mark.parametrize("words", UNPUBLISHED)
def test_publishing_is_stricter_than_filling_a_cache(words):
    hits = [row for url in UNPUBLISHED[words].split() for row in popular(url)]
    assert [url for url, reason in reasons(hits).items() if words not in (reason or "")] == []
    assert set(reasons(hits, "cache").values()) == {None}


def test_ordinary_pages_pass():
    assert reasons([row for url in HARMLESS for row in popular(url)]) == dict.fromkeys(HARMLESS)


@pytest.mark.parametrize(
    ("hits", "words"),
    [
        (popular("/x") + popular("/x", 60, status=302) * 2, "redirects"),
        (popular("/x") + popular("/x", 60, method="POST") * 2, "behaves like an action"),
        (popular("/x") + popular("/x", 60, status=204) * 2, "behaves like an action"),
        (popular("/x", status=404), "no successful GET"),
        ([*popular("/x"), hit(60, "/x", status=410)], "gone"),
        (popular("/x") + popular("/x", 60, status=403) * 2, "fails"),
        (popular("/x") + popular("/later", 31 * DAY), "recently"),
        (popular("/x", bytes=10_000_001), "too large"),
    ],
)
def test_what_happened_to_a_url_can_exclude_it(hits, words):
    assert words in reasons(hits, "cache")["/x"]


def test_a_page_that_came_back_or_that_redirects_to_its_own_https_form_passes():
    assert reasons(popular("/x", status=404) * 3 + popular("/x", 60)) == {"/x": None}
    twice = [row for n in (0, 100) for row in popular("/x", n, status=301) + popular("/x", n + 1)]
    assert facts_of(*twice).frame["redirects"].to_list() == [0]


def test_one_visitor_cannot_get_a_url_prefetched_for_everyone():
    flood = [hit(n, "/x") for n in range(1000)]
    assert "one visitor" in reasons(flood, "cache")["/x"]
    assert reasons(flood, "personal") == {"/x": None}
    assert "too few addresses" in reasons([hit(n, "/x", agent=f"Browser {n}") for n in range(1000)])["/x"]


def test_allow_lifts_guesses_only_and_deny_wins():
    urls = [
        "/vote/results",
        "/vote/results?token=1",
        "/vote/secret-plan",
        "/blog/7/draft",
        "/%62log/8/draft",
        "/a",
    ]
    hits = [row for url in urls for row in popular(url)] + popular("/vote/now", status=302)
    found = reasons(hits, allow="^/vote/", deny=["plan$", "/blog/*/draft"])
    assert [url for url, reason in found.items() if reason is None] == ["/vote/results", "/a"]


def test_allowed_hosts_are_for_caches_only():
    hosts = [
        "a.example",
        "b.site.example",
        "a.example.evil.example",
        "evil.example\\.site.example",
        "a.example:81",
    ]
    hits = [row for host in hosts for row in popular("/x", host=host)]
    rules = {"hosts": ["A.example", "*.site.example"]}
    passed = [url for url, reason in reasons(hits, "cache", **rules).items() if reason is None]
    assert passed == ["http://a.example/x", "http://b.site.example/x"]
    assert None not in reasons(hits, "publish", **rules).values()


@pytest.mark.parametrize(
    "rules", [{"deny": ["("]}, {"allow": [""]}, {"max_size": "big"}, {"min_addresses": 0}]
)
def test_bad_rules_are_a_wrong_call(rules):
    with pytest.raises(UsageError):
        SafetyRules(**rules)


def test_excluded_lists_each_url_with_its_reason():
    facts = facts_of(*popular("/"), *popular("/logout", status=302), hit(0, "/rare"))
    assert excluded(facts, "publish").rows() == [
        ("/logout", 6, "looks like an action"),
        ("/rare", 1, "was seen from too few addresses"),
    ]


def test_facts_of_the_training_part_know_nothing_later():
    later = [*popular("/new", 5000), *popular("/a", 6000, bytes=9999), hit(7000, "/b", status=404)]
    traffic = prepare(table(*crowd(), *later), keep_bots=True)
    facts = UrlFacts.count(split(traffic, len(crowd())).train)
    assert facts.frame.equals(facts_of(*crowd()).frame)


def test_facts_age_and_shrink():
    facts = facts_of(
        *popular("/old") * 2, *popular("/a", 40 * DAY), hit(40 * DAY, "/b"), hit(0, "/c", status=404)
    )
    assert facts.aged(0.5).frame["successes"].to_list() == [6, 3, 0.5, 0]
    assert facts.pruned(2).frame["url"].to_list() == ["/old", "/a"]
    assert UrlFacts.merge([]).frame.schema == facts.frame.schema


_STORY = st.lists(
    st.tuples(
        st.sampled_from(["/a", "/b", "/logout"]),
        st.sampled_from([200, 200, 200, 302, 404, 500]),
        st.integers(1, 3),
        st.sampled_from([60, 60, 20 * DAY]),
    ),
    min_size=1,
    max_size=12,
)


def seen(item, time, outcome, visitor):
    return observations(*([value] for value in (item, time, outcome, 1, visitor, 0, 0, np.nan)))


@settings(max_examples=15)
@given(_STORY)
@example([*[("/a", 200, 1, 60)] * 5, ("/a", 302, 1, 20 * DAY), ("/a", 200, 2, 60)])
def test_the_replay_and_the_online_filter_agree_with_the_judge_of_each_past(story):
    times = np.cumsum([gap for *_, gap in story]).tolist()
    hits = [
        hit(t, url, None, f"198.18.0.{n}", status=s) for t, (url, s, n, _) in zip(times, story, strict=True)
    ]
    traffic = prepare(table(*hits), keep_bots=True, by_behaviour=False)
    urls = traffic.items["url"].to_list()
    items, past, online, row = (
        np.arange(len(urls)),
        PointInTimeFilter(traffic),
        OnlineSafetyFilter(UrlFacts.merge([]), traffic.items["url"].gather, SafetyRules(), "cache"),
        0,
    )
    online.grow(len(urls))
    dates = np.array([request["time"] for request in hits])
    timeline = timeline_of(dates[[request["status"] == 200 for request in hits]])  # it may close a gap
    for request, time in zip(hits, timeline.times(dates), strict=True):
        if request["url"] in urls:
            visitor = stable_key(f"{request['client']}\n{request['agent']}")
            outcome = outcome_of_get([request["status"]])[0]
            online.record(seen(urls.index(request["url"]), time, outcome, visitor))
        if request["status"] == 200:
            so_far = traffic.rows(0, row + 1)
            so_far = replace(so_far, others=so_far.others.filter(pl.col("time") < time))
            facts = UrlFacts.count(so_far)
            safe = set(facts.frame["url"].filter(Judge(facts).known("cache").is_null()))
            expected = [url in safe for url in urls]
            assert past.allows([row], [items])[0].tolist() == expected
            assert online.allows(items, time).tolist() == expected
            row += 1


def test_the_replays_judge_does_not_go_back():
    past = PointInTimeFilter(prepare(table(*crowd())))
    assert past.allows([0, 20, 20], [0, 0, -1]).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="back in time"):
        past.allows([3], [0])


def test_the_online_filter_starts_from_an_old_model():
    facts, urls = facts_of(*popular("/a"), *popular("/b")), pl.Series(["/a", "/b", "/logout", "/new"])
    online = OnlineSafetyFilter(facts, urls.gather, SafetyRules(), "cache")
    items, now = np.arange(4), START + 900 * DAY
    online.grow(4)
    for visitor in range(3):
        online.record(seen(2, now, SUCCESS, visitor))
    assert online.allows(items, now).tolist() == [True, True, False, False]
    assert not online.allows(items, now + 31 * DAY).any()
    assert online.facts().frame.select("url", "successes").rows() == [("/a", 6), ("/b", 6), ("/logout", 3)]
