"""An export that is installed as its steps say passes, on every target."""

import json
from dataclasses import replace

import pytest

import forefetch
from forefetch.browser.published import HOVER_PATH
from forefetch.browser.rules.documents import MOST_BYTES
from forefetch.browser.targets import TARGETS
from forefetch.browser.targets.target import Place
from forefetch.cli.app import main
from tests.browser.hosting import ALL_SERVERS, BEACON, LOADER, STATIC, behind_nginx, write
from tests.checking.shop import LINKS, PAGES, checked, installed, said, serve
from tests.sites import OPEN_SHOP, blog, plan_of, visits


@pytest.mark.parametrize("name", [*ALL_SERVERS, *STATIC])
def test_every_target_passes(name, shop_model, site, out):
    serve(site, LINKS + BEACON + LOADER * (name == "speculation"), {"Set-Cookie": "csrftoken=1"})
    with installed(name, shop_model, out, site) as server:
        result = checked(server, model=shop_model)
    ok, excused = said(result, "ok"), {"size"} if name in STATIC else set()  # their host compresses
    assert (result.faults, set(said(result, "advice")) - excused) == ([], set())
    assert set(result.pages) >= set(PAGES)
    assert {"header", "rule-files", "prefetch", "coverage"} <= set(ok)
    assert all(word in ok["tier"] for word in ("a pointer", "a phone", "immediate", "moderate"))
    assert ("429" in ok["members"], "caching" in ok, "beacons" in ok) == (name in ALL_SERVERS,) * 3


def test_the_command_passes_an_experiment_and_leaves_nothing_to_count(shop_model, site, out, capsys):
    serve(site)
    with installed("nginx", shop_model, out, site, control="10%", against="plain") as server:
        main(["check", server.url, "--rate", "5000", "--json"])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert {tuple(finding) for finding in findings} == {("name", "level", "detail", "fix")}
        assert any("/.forefetch/timing" in finding["detail"] for finding in findings)
        server.logged(30)
        requests = forefetch.read(server.log)
        beacons = {url for url in requests["url"] if url.startswith("/.forefetch/")}
        assert beacons == {"/.forefetch/used", "/.forefetch/timing"}
        assert all(agent.startswith("forefetch/") for agent in requests["agent"])
        assert set(requests["method"]) == {"GET"}

        serve(site, LINKS)
        with pytest.raises(SystemExit) as ended:
            main(["check", server.url, "--rate", "5000"])
    printed = capsys.readouterr().out
    assert (ended.value.code, "Found 1 fault" in printed) == (1, True)
    assert "control group" in printed
    assert f"Fix: Add {BEACON}" in printed


def test_a_rule_for_each_group_may_pass_the_size_limit_and_leaves_a_page_its_own_rules(site, out):
    plan = plan_of(
        blog(range(300)) + visits(OPEN_SHOP, range(300, 1300)), control=0.5, against="plain", max_extra=1
    )
    write(replace(plan, tiers=replace(plan.tiers, all_eager=True)), "nginx", out)
    assert (out / HOVER_PATH[1:]).stat().st_size > MOST_BYTES
    serve(site)
    with behind_nginx(out, site) as server:
        result = checked(server)
    assert (result.faults, said(result, "advice")) == ([], {})
    assert "immediate" in said(result, "ok")["tier"]


def test_the_steps_of_every_export_with_rules_end_with_it(out):
    plan = plan_of(visits(people=range(20)))
    for target in TARGETS.values():
        assert ("forefetch check" in target.bundle(plan, Place(out, out)).steps[-1]) == target.has_rules
