import json

import pytest

import forefetch
from forefetch.cli.app import main
from tests.support import run_cli

LINE = '192.0.2.{} - - [0{}/May/2024:10:00:00 +0000] "GET {} HTTP/1.1" 200 500\n'


@pytest.fixture
def parse(tmp_path):
    requests = [(1, "/a"), (2, "/a"), (2, "/b"), (2, "/c")]
    (tmp_path / "a.log").write_text("".join(LINE.format(n, *request) for n, request in enumerate(requests)))

    def run(config, *flags, encoding="utf-8"):
        (tmp_path / "forefetch.toml").write_text(config, encoding)
        return run_cli("parse", "a.log", "--out", "a.csv", "--json", *flags, cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("config", "flags", "requests"),
    [
        ('exclude = ["^/a", "^/b"]\nbudget = 2\ntrain = 0.5\nkeep_bots = true', [], 1),
        ("since = 2024-05-02", [], 3),
        ('exclude = "^/a"\n[parse]\nexclude = "^/b"\n[serve]\nlisten = ":80"', [], 3),
        ('exclude = "^/a"', ["--exclude", "^/c"], 3),
    ],
)
def test_options_come_from_the_file_unless_overruled(parse, config, flags, requests):
    assert json.loads(parse(config, *flags).stdout)["requests"] == requests


def test_flags_and_keys_reach_the_groups_of_the_call(tmp_path, monkeypatch):
    config = (
        'allow-host = "cdn.example"\nmax_file_size = "2MB"\n[serve]\nprefetch = false\ntrusted-proxy = []'
    )
    (tmp_path / "forefetch.toml").write_text(config)
    monkeypatch.chdir(tmp_path)
    given = {}
    monkeypatch.setitem(vars(forefetch), "serve", lambda origin, **options: given.update(options))
    main(["serve", "--origin", "x", "--top", "5", "--anonymous-cookie", "a", "--anonymous-cookie", "b"])
    assert given["safety"] == forefetch.SafetyRules(hosts="cdn.example", max_size="2MB")
    assert given["settings"] == forefetch.PolicySettings(prefetch=False, top=5)
    assert (given["anonymous_cookies"], given["trusted_proxies"]) == (("a", "b"), ())


def test_a_file_saved_by_notepad(parse):
    assert json.loads(parse('exclude = "^/a"\r\n', encoding="utf-8-sig").stdout)["requests"] == 2


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("denny = []", "'denny'"),
        ("[analyse]", "[analyse]"),
        ("[parse]\nexclud = 'x'", "exclud"),
        ("exclude = ^/a", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(parse, config, cause):
    done = parse(config)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "forefetch.toml" in done.stderr


def test_the_option_train_can_stand_above_the_table_of_that_name(parse):
    assert json.loads(parse('train = 0.5\nexclude = "^/a"\n[train]\nmemory = "1GB"').stdout)["requests"] == 2
    assert "line 3" in parse("train = 0.5\n[train]\nmemory = 1GB").stderr
