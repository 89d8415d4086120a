"""Whether forefetch's scripts load, whether their beacons arrive, and whether a policy blocks either."""

from collections.abc import Iterator

from forefetch.browser.published import BEACON_SCRIPT, FOLDER, TIMING_PATH, USED_PATH
from forefetch.browser.rules.documents import IN_PLAIN_GROUP
from forefetch.checking.answers import field, is_from_cache, media_type, status_of
from forefetch.checking.findings import CheckFinding, Level, clipped, listed, merged
from forefetch.checking.install import LOADER, Asking, Install
from forefetch.checking.policies import PagePolicies

_GROUP = "data-forefetch"  # the attribute by which the beacon's script switches an experiment's rules on
_ADD_BEACON = f'Add <script src="{BEACON_SCRIPT}" async></script> to every page.'


def check_loader(install: Install) -> Iterator[CheckFinding]:
    if not (views := list(filter(install.uses_loader, install.tour.views))):
        return
    if fault := _script_fault(install, views[0].script(LOADER), b"speculationrules"):
        yield CheckFinding("scripts", "fault", *fault)
    elif not install.views:
        yield CheckFinding(
            "scripts", "fault", f"{LOADER} names no rules.", "Export again, and read why no route is safe."
        )


def check_beacons(install: Install) -> Iterator[CheckFinding]:
    """Without an experiment the beacon only helps training. With one, the rules wait for its script."""
    is_experiment = _is_experiment(install)
    level: Level = "fault" if is_experiment else "advice"
    lacking = [view.url for view in install.views if not view.script(BEACON_SCRIPT)]
    if lacking and is_experiment:
        detail = f"the export has a control group, so no rule applies until {BEACON_SCRIPT} is loaded."
        yield CheckFinding("scripts", "fault", f"{listed(lacking)}: {detail}", _ADD_BEACON)
    elif lacking and not install.is_static:
        detail = f"{BEACON_SCRIPT} is not loaded, so the log will not show which prefetches are used."
        if field(install.fullest.response, "server").startswith("nginx"):
            detail += " Nor are they dropped after a write to an nginx location that lacks our headers."
        yield CheckFinding("scripts", "advice", f"{listed(lacking)}: {detail}", _ADD_BEACON)
    if not (script := max(view.script(BEACON_SCRIPT) for view in install.views)):
        return
    beacon = TIMING_PATH if is_experiment else USED_PATH
    sign = '"plain"' if _is_experiment(install, IN_PLAIN_GROUP) else beacon
    if fault := _script_fault(install, script, sign.encode()):
        yield CheckFinding("scripts", level, *fault)
        return
    paths = [USED_PATH] * (not install.is_static) + [TIMING_PATH] * is_experiment
    yield from merged((path, _beacon(install, install.prefix + path)) for path in paths)


def _is_experiment(install: Install, group: str = _GROUP) -> bool:
    return any(group in selector for rule in install.rules(install.fullest) for _, selector in rule.selectors)


def _script_fault(install: Install, url: str, sign: bytes) -> tuple[str, str] | None:
    """What is wrong with a script of ours, whose text should hold `sign`. Other origins are not asked."""
    if not url.startswith("/"):
        return None
    answer, path = install.file(url), clipped(url)
    response, body, kind = answer.response, answer.body or b"", media_type(answer.response)
    fix = f"Publish the export's {FOLDER} folder at the root of the site, and exempt it from rewrites."
    if response.status != 200:
        return f"{path} gets {status_of(answer)}.", fix
    if body.lstrip().startswith(b"<"):
        return f"{path} gets a page of the site, so a catch-all route takes the request.", fix
    if sign not in body:
        return (
            f"{path} is not the script of the export whose rules are served.",
            "Copy it again, and purge it from caches.",
        )
    if "script" not in kind and field(response, "x-content-type-options").lower().startswith("nosniff"):
        detail = f"{path} has the type {clipped(kind) or '(none)'} with nosniff, so browsers do not run it."
        return detail, "Serve .js files as text/javascript."
    return None


def _beacon(install: Install, path: str) -> CheckFinding:
    """Without a query the request reports nothing, so neither training nor `measure` counts it."""
    answer = install.file(path, Asking())
    if answer.response.status not in (200, 204) or answer.body:
        got = "a page of the site" if answer.response.status == 200 else status_of(answer)
        fix = "Let the exported lines answer it, ahead of catch-all routes and of rules against dot files."
        return CheckFinding(
            "beacons", "advice", f"a beacon gets {got}, and counts only if that is logged.", fix
        )
    if is_from_cache(answer.response) and not install.is_static:
        detail = "a cache answers the beacon, so the server's log lacks it."
        return CheckFinding("beacons", "advice", detail, "Exempt /.forefetch/ from caching.")
    return CheckFinding("beacons", "ok", "the beacon's script loads, and its reports are answered.")


def check_policies(install: Install) -> Iterator[CheckFinding]:
    is_experiment, found, has_policy = _is_experiment(install), [], False
    for view in install.views:
        policies = PagePolicies(install.asker.origin, view)
        has_policy |= bool(policies)
        faults = [
            *(policies.against_loader(LOADER) if install.uses_loader(view) else policies.against_header())
        ]
        lesser = []
        if view.script(BEACON_SCRIPT):
            beacon = TIMING_PATH if is_experiment else USED_PATH
            lesser = [*policies.against_script(BEACON_SCRIPT), *policies.against_fetch(beacon)]
        for what, fix in faults + lesser:
            level: Level = "fault" if is_experiment or (what, fix) in faults else "advice"
            found.append(
                (view.url, CheckFinding("csp", level, f"the Content-Security-Policy's {what}.", fix))
            )
    yield from merged(found)
    if has_policy and not found:
        yield CheckFinding("csp", "ok", "The Content-Security-Policy allows the rules and their scripts.")
