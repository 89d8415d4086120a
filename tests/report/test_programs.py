"""`analyze` and its neighbours on logs of players, apps and package managers, and of forward proxies."""

import json
import re
import shlex

import pytest

import forefetch
from forefetch.cli.app import app, main
from forefetch.cli.sites import print_summary
from forefetch.errors import ForefetchError
from tests.report.logs import client, installs, through_a_forward_proxy, tour, viewers, write_log
from tests.traffic.building import CHROME, hit, table

RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4")


def all_outputs(analysis, capsys):
    print_summary(analysis)
    return capsys.readouterr().out, analysis.report_file.read_text("utf-8"), json.dumps(analysis.to_dict())


def cases_of(analysis):
    return [(case["problem"], case["solution"]) for case in analysis.to_dict()["cases"]]


@pytest.mark.parametrize("agent", ["Lavf/59.27.100", CHROME])
def test_a_log_of_players_leads_with_the_cache_and_shows_its_cases(analyze, capsys, agent):
    analysis = analyze(table(*viewers(agent=agent)))
    found = analysis.to_dict()
    assert (found["verdict"], found["unit"]) == ("cache-pays", "request")
    assert found["programs"] == {"requests": 40 * 41, "share": 1}
    assert found["next_command"].startswith("forefetch serve")
    assert ("/videos/*/seg-:id.m4s", "/videos/*/seg-:id+1.m4s") in cases_of(analysis)
    for text in all_outputs(analysis, capsys):
        assert "seg-:id+1.m4s" in text
        assert "Calls with credentials" in text
        assert not RANDOM_ID.search(text)


@pytest.mark.parametrize(
    ("people", "verdict", "first"), [(40, "cache-pays", "plain-cache"), (8, "pays", "browser-rules")]
)
def test_a_mixed_log_has_steps_for_both_and_leads_with_the_larger_part(
    analyze, capsys, people, verdict, first
):
    analysis = analyze(table(*tour(), *viewers(people)))
    names = [step.name for step in analysis.answer.steps]
    assert (analysis.answer.verdict, names[0]) == (verdict, first)
    assert {"browser-rules", "plain-cache"} <= set(names)
    assert analysis.to_dict()["programs"]["share"] == pytest.approx(people * 41 / (people * 41 + 750))
    assert (
        dict(analysis.findings.log.destinations())["Requests by players, apps and package managers"]
        == people * 41
    )
    assert {route.pattern for route in analysis.findings.plan.routes} == {"/", "/a", "/b"}
    for text in all_outputs(analysis, capsys):
        assert "seg-:id+1.m4s" in text
        assert not RANDOM_ID.search(text)


def test_a_few_programs_leave_the_answer_about_pages(analyze):
    found = analyze(table(*tour(), *viewers(2))).to_dict()
    assert (found["unit"], found["programs"], found["cases"]) == ("page view", None, [])


def test_a_url_is_named_only_if_several_addresses_asked_for_it_and_it_is_not_denied(analyze, capsys):
    analysis = analyze(table(*installs()), safety=forefetch.SafetyRules(deny="tea-c"))
    assert ("/simple/tea-a/", "/simple/tea-b/") in cases_of(analysis)
    assert ("/packages/9b/ff/…/tea-1.0-py3-none-any.whl", "/simple/tea-a/") in cases_of(analysis)
    assert not any("tea-c" in text for text in all_outputs(analysis, capsys))
    assert not any("tea-" in text for text in all_outputs(analyze(table(*installs(machines=1))), capsys))


@pytest.mark.parametrize(
    ("folder", "addresses", "deny", "shown"),
    [
        ("annsmith", 3, (), True),
        ("annsmith", 2, (), False),
        ("10.1.2.3", 3, (), False),
        ("7731", 3, "/7731/", False),
    ],
)
def test_a_case_with_variables_names_no_more_than_a_url_may(analyze, capsys, folder, addresses, deny, shown):
    rows = [
        hit(
            n * 600 + 2 * step,
            f"/films/{folder}/seg-{step}.m4s",
            None,
            client(n % addresses),
            agent="Lavf/59",
        )
        for n in range(6)
        for step in range(1, 41)
    ]
    analysis = analyze(table(*rows), safety=forefetch.SafetyRules(deny=deny))
    assert [f"/{folder}/seg-:id" in text for text in all_outputs(analysis, capsys)] == [shown] * 3


def test_a_denied_route_has_no_case_with_variables(analyze):
    assert cases_of(analyze(table(*viewers()), safety=forefetch.SafetyRules(deny="^/videos/"))) == []


@pytest.mark.parametrize("sign", [{"user": "ann"}, {"cache_status": "BYPASS"}])
def test_calls_that_show_credentials_gain_nothing(analyze, sign):
    assert analyze(table(*installs())).answer.verdict == "cache-pays"
    answer = analyze(table(*installs(**sign))).answer
    assert (answer.verdict, answer.steps) == ("cache-pays-little", ())


@pytest.mark.parametrize("rows", [viewers(5), viewers(bytes=None)], ids=["short", "no sizes"])
def test_where_no_cache_can_be_tried_the_cases_are_still_shown(analyze, rows):
    analysis = analyze(table(*rows))
    assert analysis.answer.verdict == "cache-not-tried"
    assert cases_of(analysis)


def test_a_log_of_calls_that_nothing_follows_has_no_cases(analyze):
    rows = [hit(n, f"/teas/{n * 7919}", None, client(n), agent="okhttp/4.12.0") for n in range(1200)]
    analysis = analyze(table(*rows))
    assert (analysis.answer.verdict, cases_of(analysis)) == ("cache-pays-little", [])


def test_the_commands_for_browsers_say_why_they_have_nothing(tmp_path, capsys):
    log, model = write_log(tmp_path / "log.jsonl", viewers()), str(tmp_path / "model.ff")
    forefetch.train(log, model)
    for arguments in (["routes", model], ["export", model, "--to", "nginx", "--out", str(tmp_path / "out")]):
        main(arguments)
        assert "use serve or warm --follow" in "".join(capsys.readouterr())
    with pytest.raises(ForefetchError, match="only requests by players"):
        forefetch.evaluate(log)


def test_a_forward_proxys_users_are_prefetched_for_and_each_command_says_so(tmp_path, analyze, caplog):
    log = write_log(tmp_path / "log.jsonl", through_a_forward_proxy())

    def says_so():
        said, _ = "not as sign-ins" in caplog.text, caplog.clear()
        return said

    analysis = analyze(log)
    assert says_so()
    assert analysis.answer.verdict == "cache-pays"
    _, bound, _ = app.parse_args(shlex.split(analysis.answer.command)[1:], exit_on_error=False)
    assert bound.kwargs["via"]
    assert forefetch.simulate(log, "warmer", "1000GB", origin=forefetch.Origin(lifetime="10m")).runs[
        "prefetches_used"
    ][0]
    assert says_so()
    planned, anywhere = [], forefetch.SafetyRules(hosts="*")
    forefetch.warm(
        analysis.model_file, via=bound.kwargs["via"], safety=anywhere, dry_run=True, on_fetch=planned.append
    )
    assert says_so()
    assert "http://www.site3.example/a" in [fetch.url for fetch in planned]


def test_squids_own_log_of_many_sites_leads_with_the_warmer(tmp_path, analyze):
    line = "{time}.000 300 {client} TCP_MISS/200 1000 GET http://{host}{url} {user} HIER_DIRECT/192.0.2.1 -\n"
    (log := tmp_path / "squid.log").write_text("".join(map(line.format_map, through_a_forward_proxy())))
    assert "--via" in analyze(log).answer.command


def test_the_report_of_programs_opens_without_the_sections_for_browsers(analyze, open_offline):
    page = open_offline(analyze(table(*viewers())))
    sections = page.eval_on_selector_all("main > section", "all => all.map(one => one.id)")
    assert sections == ["answer", "caches", "cases", "lines"]
