"""Whether signed-in visitors are kept from fetching a page before they press its link."""

import re
from collections.abc import Iterator

from forefetch.browser.published import REFUSED, RULES_FOLDER
from forefetch.checking.answers import in_front, is_from_cache, status_of
from forefetch.checking.findings import CheckFinding, Level, clipped
from forefetch.checking.install import MEMBER, Asking, Install
from forefetch.checking.tour import prefetch
from forefetch.http.members import SIGN_IN_URL

_TAG = re.compile("[a-z-]{1,40}")


def check_members(install: Install) -> Iterator[CheckFinding]:
    """The check cannot sign in, so it sends the cookie by which every export knows a member."""
    yield CheckFinding("members", *(_on_static_host(install) if install.is_static else _on_server(install)))


def _on_server(install: Install) -> tuple[Level, str, str]:
    view = install.fullest
    between = in_front(view.response)
    if install.fetches_early(Asking(MEMBER)):
        return (
            "fault",
            f"A member (with the cookie {MEMBER}) gets the rules that fetch before the press.",
            f"Serve {RULES_FOLDER} by the exported configuration, not as plain files, and have {between} "
            "pass cookies on to it and keep no copy.",
        )
    # The tag that browsers really send, which a server that was not reloaded after an upgrade may not know.
    tags = (rule.tag for rule in install.rules(view, Asking()) if rule.is_early and _TAG.fullmatch(rule.tag))
    answer = prefetch(install.asker, view.url, MEMBER, next(tags, ""))
    if answer.response.status == REFUSED:
        return (
            "ok",
            f"A member gets only press rules, and {REFUSED} for an early prefetch from an old tab.",
            "",
        )
    said = f"A member's early prefetch of {clipped(view.url)} gets {status_of(answer)} and not {REFUSED}"
    if answer.response.status >= 400:
        return "ok", f"{said}, which refuses it too.", ""
    if is_from_cache(answer.response):
        return (
            "advice",
            f"{said}, from a cache. A tab from before the sign-in may then show a stranger's page.",
            "Let requests with a sign-in cookie bypass the cache.",
        )
    return (
        "fault",
        f"{said}, so a tab from before the sign-in still fetches early.",
        f"Put forefetch's lines first in the site's configuration, reload it, and have {between} pass "
        "cookies and Sec-Speculation-Tags on.",
    )


def _on_static_host(install: Install) -> tuple[Level, str, str]:
    if not install.fetches_early(install.guest):
        return "ok", "Everyone waits for the press, so members do too.", ""
    links = (link for view in install.views for link in view.page.links if link.url.startswith("/"))
    if way_in := next(
        (one for one in links if one.has_password or re.search(SIGN_IN_URL, one.url, re.I)), None
    ):
        return (
            "advice",
            f"People may sign in at {clipped(way_in.url)}, and this host lets members fetch early.",
            "Export again with --site, which then leaves only press rules, or export for a server.",
        )
    return "ok", "This host gives everyone the same rules, and the pages show no way to sign in.", ""
