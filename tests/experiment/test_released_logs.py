"""A log in the nginx format of version 0.2.0, with that version's beacons."""

from datetime import timedelta
from random import Random
from urllib.parse import quote

import pytest

import forefetch
from tests.experiment.beacon_logs import START, address, shown
from tests.experiment.test_against_plain import SAFARI
from tests.sites import BROWSER, PHONE


def lines():
    random = Random(1)
    for n in range(300):
        is_control, network = random.random() < 0.5, 100 + 400 * random.random()
        for view in range(1 + n % 3):
            path, early = f"/product/{n + 100}" if view else "/", int(view > 0 and not is_control)
            ttfb, url = round(network + 50 * random.random() + 250 * (1 - early)), quote(path, "")
            group = "control" if is_control else "rules"
            timing = f"?group={group}&ttfb={ttfb}&lcp={ttfb + 300}&prefetched={early}&share=0.5&url={url}"
            pages = [("/about", "prefetch")] * early + [(path, "prefetch" if early else "-")]
            beacons = [f"/.forefetch/used?url={url}"] * early + [f"/.forefetch/timing{timing}"]
            for target, purpose in [*pages, *((beacon, "-") for beacon in beacons)]:
                when = START + timedelta(seconds=600 * n + 20 * view)
                answer, kind = ("204 0", "-") if target in beacons else ("200 5120", "text/html")
                yield (
                    f'{address(n)} - - [{when:%d/Mar/%Y:%H:%M:%S} +0000] "GET {target} HTTP/1.1" {answer} '
                    f'"-" "{(BROWSER, BROWSER, PHONE, SAFARI)[n % 4]}" purpose="{purpose}" rt=0.250 '
                    f'cache=- type="{kind}" xff="-" host=shop.example\n'
                )


def test_it_gives_the_result_that_that_version_gave(tmp_path, capsys, monkeypatch):
    (log := tmp_path / "access.log").write_text("".join(lines()))
    result = forefetch.measure(log)
    assert (result.verdict, result.against, result.groups_fit, result.notes) == (
        "faster",
        "nothing",
        True,
        [],
    )
    assert (result.control.visitors, result.rules.visitors, result.rules.views) == (141, 159, 317)
    assert result.extra_requests == pytest.approx(0.4984, abs=0.0001)
    assert set(result.routes["route"]) == {"/", "/product/:id"}
    assert result.metrics.filter(name="lcp").drop("name", "statistic").rows() == [
        pytest.approx(row, abs=3)
        for row in [
            (872.5, 756.3, -116.2, -147, -85),
            (874, 758, -116, -156, -73),
            (974, 887, -87, -128, -39),
        ]
    ]
    assert (result.tiers.height, result.press_only) == (0, None)
    assert "tier is not known" in shown(result, capsys, monkeypatch)
