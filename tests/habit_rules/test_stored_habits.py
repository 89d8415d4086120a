import zipfile

import forefetch
from forefetch.habit_rules.visitor_key import KEY_VARIABLE
from tests.habit_rules.histories import START, address_of, consecutive, log_of
from tests.live.batches import batch_of
from tests.live.serving import pipeline_of


def own_guesses(model, visitor):
    live = pipeline_of(model, predictor="habits")
    forecast = live.observe(batch_of([(START + 86400, address_of(visitor), "/mail")], agent=None)).forecast
    return [live.urls[item] for item in forecast.item[0][forecast.soon[0] > 0]]


def test_a_saved_model_knows_a_returning_visitor_only_with_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv(KEY_VARIABLE, "a key for this test")
    log = log_of([consecutive([{"/mail", page}] * 5) for page in ("/news", "/sport") * 3])
    forefetch.train(log, keep_bots=True).save(tmp_path / "model.ff")
    with zipfile.ZipFile(tmp_path / "model.ff") as archive:
        assert not any(b"a key for" in archive.read(name) for name in archive.namelist())
    model = forefetch.load(tmp_path / "model.ff")
    assert [own_guesses(model, visitor) for visitor in (0, 1, 99)] == [["/news"], ["/sport"], []]

    monkeypatch.delenv(KEY_VARIABLE)
    model = forefetch.load(tmp_path / "model.ff")
    assert own_guesses(model, 0) == []
    assert len(model.predict(["/mail"], top=2)) == 2
