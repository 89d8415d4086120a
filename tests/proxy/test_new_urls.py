"""The proxy fetches URLs that nobody has requested yet."""

import pytest

from forefetch.cache.settings import PolicySettings
from forefetch.predict.variables.predictor import MOST_FAILURES
from forefetch.traffic.safety.settings import SafetyRules
from tests.articles import readings
from tests.proxy.rig import cache_status
from tests.proxy.test_learning import settle, visit

PAGE = {"Cache-Control": "max-age=86400", "Content-Type": "text/html"}


@pytest.fixture
def taught(start, origin):
    def teach(visits=None, **settings):
        origin.answers(PAGE)
        proxy = start(policy="forefetch", **settings)
        for targets in visits or readings(40):
            visit(proxy, targets)
            settle(proxy)
        origin.seen.clear()
        return proxy

    return teach


def prefetched_after(proxy, origin, *visits):
    for targets in visits:
        visit(proxy, targets)
        settle(proxy)
    return [seen.target for seen in origin.prefetches()]


def test_the_first_request_ever_for_a_new_id_s_second_page_is_a_hit(taught, origin):
    proxy = taught()
    assert prefetched_after(proxy, origin, ["/article/777"]) == ["/article/777/figures"]
    (answer,) = visit(proxy, ["/article/777/figures"])
    assert cache_status(answer).startswith("hit") and answer.body == b"hello"
    assert [seen.target for seen in origin.seen] == ["/article/777", "/article/777/figures"]


@pytest.mark.parametrize("safety", [SafetyRules(known_urls_only=True), SafetyRules(deny="/figures")])
def test_the_operator_can_forbid_it(taught, origin, safety):
    assert prefetched_after(taught(safety=safety), origin, ["/article/777"]) == []


@pytest.mark.parametrize(
    "failure",
    [
        lambda call: call.answer({}, status=404),
        lambda call: call.answer({"Cache-Control": "private"}),
        lambda call: call.answer(PAGE, b"x" * 300_000),
        lambda call: call.write(
            b"HTTP/1.0 200 OK\r\nCache-Control: max-age=60\r\n\r\n" + bytes(300_000), True
        ),
    ],
    ids=["missing", "private", "too large", "too large without saying so"],
)
def test_a_case_whose_fetches_fail_switches_off(taught, origin, failure):
    proxy = taught(safety=SafetyRules(max_size="100kB"))
    origin.script = lambda call: failure(call) if call.path.endswith("/figures") else call.answer(PAGE)
    fetched = prefetched_after(proxy, origin, *readings(15, 500_000, ("/article/{}",)))
    # Large answers may use up the limit on wasted bytes first.
    assert 0 < len(set(fetched)) == len(fetched) <= MOST_FAILURES


def test_a_url_whose_prefetch_gets_no_answer_is_not_tried_again(taught, origin):
    proxy = taught()
    origin.script = lambda call: call.write(b"?", True) if "figures" in call.path else call.answer(PAGE)
    assert prefetched_after(proxy, origin, *[["/article/777"]] * 8) == ["/article/777/figures"]


def test_a_prefetch_leads_to_no_other(taught, origin):
    pairs = [[f"/list?page={n}", f"/list?page={n + 1}"] for n in range(1, 120, 3)]
    proxy = taught(pairs, settings=PolicySettings(max_extra=1))  # every other guess is wasted
    assert prefetched_after(proxy, origin, ["/list?page=500"]) == ["/list?page=501"]
    walk = [f"/list?page={n}" for n in range(1000, 1030)]
    assert set(prefetched_after(proxy, origin, walk[:-1])[1:]) <= set(walk[1:])
