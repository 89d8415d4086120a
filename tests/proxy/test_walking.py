"""No client can make the proxy fetch more than a window beyond what it asks for itself."""

import pytest

from forefetch.predict.moving_window import LONGEST_WINDOW
from forefetch.predict.variables.proposer import MOST_STEPS
from tests.predict.test_programs import APP, PLAYER, library, random_id
from tests.proxy.test_learning import settle


@pytest.fixture
def ask(start, origin, tmp_path):
    """Makes requests, some at once, and gives all that has been prefetched."""
    library().save(tmp_path / "model.ff")
    origin.answers({"Cache-Control": "max-age=600"})
    proxy = start(policy="forefetch", model=tmp_path / "model.ff", save_every=0)

    def run(targets, agent, at_once=10):
        for number, target in enumerate(targets, 1):
            proxy.get(target, {"User-Agent": agent})
            if number % at_once == 0:
                settle(proxy)
        return [seen.target for seen in origin.prefetches()]

    return run


def segments(numbers):
    return [f"/videos/{random_id(99)}/720p/seg-{number}.ts" for number in numbers]


def test_a_player_that_runs_or_jumps_gets_one_window(ask):
    fetched = ask(segments(range(40)), PLAYER, at_once=1)
    assert len(fetched) > 30 and set(fetched) <= set(segments(range(40 + MOST_STEPS)))
    assert len(ask(segments(range(1000, 121_000, 1000)), PLAYER)) - len(fetched) <= LONGEST_WINDOW


def test_a_client_that_counts_through_ids_is_not_helped(ask):
    assert ask([f"/v1/users/{number}" for number in range(60)], APP) == []
