"""`check`: visit a few pages of a live site, and go through all that the rules need there."""

import ipaddress
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from yarl import URL

from forefetch.calls import taking
from forefetch.checking import settings
from forefetch.checking.delivery import check_header, check_prefetches
from forefetch.checking.findings import CheckFinding, CheckResult, merged
from forefetch.checking.install import Install
from forefetch.checking.matching import ForeignRule
from forefetch.checking.members import check_members
from forefetch.checking.rule_files import check_caching, check_rule_files, check_size, check_tags
from forefetch.checking.scripts import check_beacons, check_loader, check_policies
from forefetch.checking.settings import CheckOptions
from forefetch.checking.tiers import check_coverage, check_tiers
from forefetch.checking.tour import NoPage, Tour
from forefetch.errors import ForefetchError, UsageError
from forefetch.options import Progress
from forefetch.predict.model_file import site_of
from forefetch.predict.site import Site
from forefetch.visitor.addresses import origin_of, resolved
from forefetch.visitor.asker import Asker, NoAnswer
from forefetch.visitor.vouching import vouched_for

_OF_DELIVERY = (check_header, check_prefetches, check_loader, check_rule_files)
# These need rules that can be read.
_OF_THE_RULES = (
    check_tags,
    check_size,
    check_caching,
    check_tiers,
    check_coverage,
    check_members,
    check_beacons,
    check_policies,
)


@taking(CheckOptions)
def check(url: str, options: CheckOptions) -> CheckResult:
    """Say whether the browser rules work on the live site at `url`, and how to mend what does not.

    It sends only GETs, to that origin alone, and ends within a minute. A site that does not answer is one of
    the result's `faults`, and raises nothing.
    """
    origin, start = _address(url)
    site = (Site() if options.model is None else site_of(options.model)).judged(options.safety)
    if not vouched_for(site, pl.Series([start])):
        raise UsageError(f"The safety judge does not allow a request for {start}; give an ordinary page.")
    limits = replace(settings.LIMITS, rate=options.rate)
    progress: Progress = options.progress or (lambda stage, done, total: None)
    asker = Asker(origin, limits)
    tour, findings = Tour(asker, site, limits), list(_check_scheme(origin))
    try:
        with asker.connected():
            tour.walk(start, progress)
            for finding in _check_install(Install(asker, tour), progress):
                findings.append(finding)  # one by one, so that they outlast a site that stops answering
    except NoPage as error:
        findings.append(error.finding)
    except ForeignRule as error:
        findings.append(CheckFinding("rule-files", "fault", f"In a rule file, {error}.", "Export again."))
    except NoAnswer as error:
        fix = "See that the address is right, and that this machine reaches it and trusts its certificate."
        findings.append(CheckFinding("site", "fault", str(error), fix))
    except ForefetchError as error:
        findings.append(CheckFinding("site", "fault", str(error), "Nothing after this point was checked."))
    return CheckResult(findings, list(dict.fromkeys(view.url for view in tour.views)))


def _address(url: str) -> tuple[URL, str]:
    """The origin, and the page to begin with."""
    authority = "/".join(url.partition("#")[0].partition("?")[0].split("/")[:3])
    origin = origin_of(authority)
    if origin is None or "@" in authority:
        raise UsageError(
            "Give the site's address with its scheme and no user name, as in https://example.com."
        )
    return origin.origin(), resolved(origin, "/", url)


def _check_scheme(origin: URL) -> Iterator[CheckFinding]:
    host = (origin.host or "").rstrip(".")
    try:
        is_local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_local = host == "localhost" or host.endswith(".localhost")
    if origin.scheme == "http" and not is_local:
        detail = f"{origin} is plain HTTP, and browsers follow rules only on HTTPS or localhost."
        yield CheckFinding("https", "fault", detail, "Serve the site on HTTPS, and check that address.")


def _check_install(install: Install, progress: Progress) -> Iterator[CheckFinding]:
    yield from _check_sample(install.tour)
    steps, can_be_read = (*_OF_DELIVERY, *_OF_THE_RULES), True
    for done, step in enumerate(steps):
        if step in _OF_THE_RULES and not (can_be_read and install.views):
            return
        progress("Checking the rules", done, len(steps))
        for finding in step(install):
            can_be_read &= (finding.name, finding.level) != ("rule-files", "fault")
            yield finding


def _check_sample(tour: Tour) -> Iterator[CheckFinding]:
    """Say what was left out, lest a few good pages be taken for the whole site."""
    fix = "To check another page, give its address."
    yield from merged(
        (url, CheckFinding("site", "advice", f"not checked ({why}).", fix))
        for url, why in tour.passed_over.items()
    )
    if len(tour.views) <= 2 and not tour.passed_over:
        detail = (
            "Only one page was checked, as it has no link that robots.txt and the safety judge let us follow."
        )
        yield CheckFinding("site", "advice", detail, "Give --model, or the address of another page.")
