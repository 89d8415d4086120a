import inspect
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch import UsageError
from forefetch.cli.app import COMMANDS, app
from forefetch.options import LogOptions
from tests.sites import table, visits

CALLS = [name for name in forefetch.__all__ if inspect.isfunction(getattr(forefetch, name))]


def parameters(name):
    return inspect.signature(getattr(forefetch, name)).parameters


@pytest.mark.parametrize("name", CALLS)
def test_every_parameter_is_named_and_a_call_with_a_log_has_the_reading_options(name):
    assert all(one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in parameters(name).values())
    if parameters(name).keys() & {"log", "source", "follow"}:
        assert parameters(name).keys() >= LogOptions().reading().keys()


@pytest.mark.parametrize("name", [name for name in CALLS if name in COMMANDS and name != "demo"])
def test_every_keyword_is_described_and_has_the_default_of_its_flag(name):
    _, *keywords = parameters(name).values()
    flags = inspect.signature(app[name].default_command).parameters
    for keyword in keywords:
        assert re.search(rf"^- `{keyword.name}`: \w", getattr(forefetch, name).__doc__, re.MULTILINE)
        if keyword.name in flags and (name, keyword.name) != ("train", "out"):
            assert flags[keyword.name].default == keyword.default


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_and_no_two_share_a_name(name):
    arguments = app[name].assemble_argument_collection(parse_docstring=True)
    assert all(argument.parameter.help and argument.show for argument in arguments)
    names = [name for argument in arguments for name in argument.names]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("group", ["SafetyRules", "PolicySettings", "Origin", "WarmLimits"])
def test_a_group_of_settings_has_one_name_in_every_call(group):
    hint = getattr(forefetch, group) | None
    names = {one.name for call in CALLS for one in parameters(call).values() if one.annotation == hint}
    assert len(names) == 1


@pytest.mark.parametrize("name", CALLS)
def test_an_unknown_keyword_is_a_usage_error(name):
    with pytest.raises(UsageError, match=f"{name} has no option 'qqq'; it takes"):
        getattr(forefetch, name)("x", qqq=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: forefetch.train("x", halflife="7d"), "did you mean 'half_life'"),
        (lambda: forefetch.analyze("x", budgit=2), "did you mean 'budget'"),
        (lambda: forefetch.cases("x", sinse="7d"), "did you mean 'since'"),
        (lambda: forefetch.serve("x", cachesize="1GB"), "did you mean 'cache_size'"),
        (lambda: forefetch.SafetyRules(denny="/a"), "did you mean 'deny'"),
        (lambda: forefetch.Model().predict("/", tops=2), "did you mean 'top'"),
        (lambda: forefetch.train("x", max_urls="many"), "'max_urls' a whole number, not 'many'"),
        (lambda: forefetch.train("x", keep_bots="no"), "'keep_bots' True or False"),
        (lambda: forefetch.simulate("x", safety={"deny": "/a"}), "'safety' a SafetyRules or None"),
        (lambda: forefetch.simulate("x", settings=forefetch.Origin()), "'settings' a PolicySettings"),
        (lambda: forefetch.evaluate("x", objects="page"), "'pages' or 'all', not 'page'"),
        (lambda: forefetch.evaluate("x", [object()]), "'predictors'"),
        (lambda: forefetch.read(7), "'source'"),
        (lambda: forefetch.read("x", exclude=[1]), "'exclude'"),
        (lambda: forefetch.load(None), "'path' text or a path"),
        (lambda: forefetch.PolicySettings(top="3"), "'top' a whole number"),
        (lambda: forefetch.export("model.ff"), "missing a required argument: 'to'"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_numpy_numbers_sets_and_paths_are_taken(model):
    assert len(model.predict(pl.Series(["/"]), top=np.int64(2))) == 2
    assert forefetch.SafetyRules(deny={"/a"}, max_size=5e6).deny == ("/a",)
    assert forefetch.PolicySettings(prefetch=np.False_).prefetch == 0
    with pytest.raises(forefetch.ForefetchError, match="absent"):
        forefetch.read(Path("absent"))


@pytest.mark.parametrize("as_file", [False, True])
def test_reading_options_filter_a_frame_as_they_do_a_file(as_file, tmp_path):
    log = frame = table(visits())
    if as_file:
        frame.write_parquet(log := tmp_path / "log.parquet")
    dropped = frame.filter(pl.col("url") != "/")["url"].mode()[0]
    options = {"exclude": f"^{dropped}$", "since": frame["time"].median()}
    kept = frame.filter(pl.col("url") != dropped, pl.col("time") >= options["since"])
    assert forefetch.cases(log, **options).equals(forefetch.cases(kept))
    assert forefetch.evaluate(log, "markov", **options).scored == forefetch.evaluate(kept, "markov").scored
    assert forefetch.habits(log, **options).visitors.equals(forefetch.habits(kept).visitors)
    assert forefetch.simulate(log, "lru", **options).runs.equals(forefetch.simulate(kept, "lru").runs)
    assert dropped not in forefetch.train(log, **options).facts.frame["url"]
    with pytest.raises(forefetch.ForefetchError, match="filters leave no requests"):
        forefetch.cases(log, host="elsewhere.example")
