"""Whether browsers can use the rule files, what those cost, and who may keep them."""

import secrets
import time
from collections.abc import Iterator

from forefetch.browser import published
from forefetch.browser.rules.documents import IN_PLAIN_GROUP, MOST_BYTES, tag_of
from forefetch.checking.answers import field, in_front, media_type, status_of
from forefetch.checking.findings import CheckFinding, clipped, merged
from forefetch.checking.install import MEMBER, Asking, Install
from forefetch.checking.matching import ForeignRule
from forefetch.http.freshness import Freshness
from forefetch.visitor.asker import SiteAnswer

_WORTH_COMPRESSING = 1400  # bytes; a smaller file fits one packet anyway
_COPY_AGAIN = "Export again, copy the whole folder, and let nothing rewrite its files."


def check_rule_files(install: Install) -> Iterator[CheckFinding]:
    """The status, type and content of each file that a pointer or a phone asks for."""
    found = [
        (path, fault)
        for view in install.views
        for asking in (install.guest, install.guest._replace(is_phone=True))
        for path in install.paths(view, asking.is_phone)
        if (fault := _fault(install, path, install.file(path, asking), install.uses_loader(view)))
    ]
    yield from merged((path, CheckFinding("rule-files", "fault", *fault)) for path, fault in found)
    if install.views and not found:
        yield CheckFinding("rule-files", "ok", "The rule files are served, and browsers can read them.")


def _fault(install: Install, path: str, answer: SiteAnswer, takes_any_type: bool) -> tuple[str, str] | None:
    status, kind = answer.response.status, media_type(answer.response)
    exempt = (
        f"Put forefetch's include first in the site's block, and exempt {published.FOLDER} from the site's "
        "rewrites, redirects, proxying and sign-in."
    )
    if status != 200:
        fix = {
            403: "Let the server's user read the exported folder and enter each folder above it.",
            404: "Put the exported folder where the configuration expects it (see --install-path), and let "
            "the server's user read it. With nginx, also include forefetch-server.conf.",
        }
        return f"the answer is {status_of(answer)}.", fix.get(status, exempt)
    if answer.body is None:
        return "the answer is too large to read, or its compression is broken.", _COPY_AGAIN
    if answer.body.lstrip().startswith(b"<"):
        return "the answer is a page of the site, so a catch-all route takes the request.", exempt
    if kind != published.RULES_TYPE and not takes_any_type:
        return (
            f"the type is {clipped(kind) or 'missing'}, and browsers take only {published.RULES_TYPE}.",
            f"Serve {published.RULES_FOLDER} by the exported configuration, and let nothing change the type.",
        )
    try:
        install.rules_in(answer)
    except ForeignRule as error:
        return f"{error}.", _COPY_AGAIN
    return None


def check_tags(install: Install) -> Iterator[CheckFinding]:
    """A prefetch names its rule's tag, and so the log shows what each tier costs and saves."""
    if any(rule.tag != tag_of(rule.tier) for view in install.views for rule in install.rules(view)):
        detail = "The rules' tags do not name their tiers, so the log cannot show which tier pays."
        yield CheckFinding("rule-files", "advice", detail, "Export again, and reload.")


def check_size(install: Install) -> Iterator[CheckFinding]:
    """Browsers ask for the rules on every page view, and try each on every link."""
    files = ([install.file(path) for path in install.paths(view)] for view in install.views)
    largest = max(files, key=lambda answers: sum(len(one.body or b"") for one in answers))
    size, sent = sum(len(one.body or b"") for one in largest), sum(one.size for one in largest)
    detail = f"A page's rules have up to {size:,} bytes"
    # A control group may need a rule of its own, with the same patterns.
    is_doubled = any((True, IN_PLAIN_GROUP) in rule.selectors for rule in install.rules(install.fullest))
    if size > MOST_BYTES * (1 + is_doubled):
        yield CheckFinding(
            "size", "advice", f"{detail}, which slows it.", f"Export again, for {MOST_BYTES:,} at most."
        )
    elif any(
        one.size > _WORTH_COMPRESSING and not field(one.response, "content-encoding") for one in largest
    ):
        fix = (
            f"Export again, and in Apache enable mod_deflate. Elsewhere, add {published.RULES_TYPE} to the "
            "types that are compressed, as with gzip_types in an nginx in front."
        )
        yield CheckFinding("size", "advice", f"{detail}, and are sent without gzip.", fix)
    else:
        yield CheckFinding("size", "ok", f"{detail}{f', sent as {sent:,}' * (sent < size)}.")


def check_caching(install: Install) -> Iterator[CheckFinding]:
    """A server gives members, phones and pointers different rules at one URL, so no cache may reuse them."""
    if install.is_static:
        return
    path = install.paths(install.fullest)[-1]
    response = install.file(path).response
    freshness = Freshness.of(response, time.time(), time.time())
    told, says = freshness.told, f"Cache-Control: {clipped(field(response, 'cache-control')) or '(none)'}"
    fix = (
        f"Exempt {published.RULES_FOLDER} from caching in the server and in {in_front(response)}, so that it "
        f"keeps Cache-Control: {published.RULES_CACHE_CONTROL}. Then purge it."
    )
    is_shared = not (told.private or told.no_store or "cookie" in field(response, "vary").lower())
    if _is_kept(install):
        detail = f"A shared cache keeps {path}, and gives one visitor's rules to another."
        yield CheckFinding("caching", "fault", detail, fix)
    elif freshness.lifetime and is_shared:
        detail = f"{path} has {says} without Vary: Cookie, so a cache may give a member a stranger's rules."
        yield CheckFinding("caching", "fault", detail, fix)
    elif freshness.lifetime and not told.no_store:
        detail = f"{path} has {says}, so a browser goes on using a stranger's rules after the sign-in."
        yield CheckFinding("caching", "advice", detail, fix)
    else:
        yield CheckFinding("caching", "ok", "No cache gives one visitor's rules to another.")


def _is_kept(install: Install) -> bool:
    """Whether a stranger or a member gets other rules at an address that no cache can have seen."""
    path = install.paths(install.fullest)[-1]
    for asking in (Asking(), Asking(MEMBER)):
        usual, fresh = install.file(path, asking), install.file(f"{path}?{secrets.token_hex(4)}", asking)
        if fresh.response.status == usual.response.status == 200 and fresh.body != usual.body:
            return True
    return False
