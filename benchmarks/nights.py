"""Nights of `train --update` and `export` on simulated visitors: the estimate against the truth.

Day 0 has no rules, and each later day runs under the last night's export. The truth is what a simulated
Chromium does with the exported files on a large separate sample of the same people, which is the same for
every night and rule. A page view is a landing or a click. A step back comes from the back/forward cache,
makes no request, and is neither. Savings are per click and extra requests per page view, over all browsers.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

import forefetch
from benchmarks.simulated.chromium import DEVICES, Rules, browse, read_rules
from benchmarks.simulated.held_back import HELD_BACK
from benchmarks.simulated.log import Log
from benchmarks.simulated.people import POPULATIONS, Population, Traffic, traffic
from benchmarks.simulated.site import made_up_site
from benchmarks.timing import argument_parser, print_table
from forefetch.browser.published import HOVER_PATH, PYTHON_FILE, PublishedRules, for_touch
from forefetch.browser.rules import documents
from forefetch.browser.rules.plan import RulePlan


class Truth(NamedTuple):
    saved_ms: float
    extra_requests: float
    extra_by_device: np.ndarray  # per page view in the browsers that follow rules, in the order of `DEVICES`


@dataclass(frozen=True)
class Night:
    plan: RulePlan
    ours: Truth
    plain: Truth  # of plain `moderate` with the same exclusions
    immediate: np.ndarray  # the links that are fetched so, over all pages, by device
    eager: int
    changed: float  # of those in this night's rules or the last one's, the share that is not in both

    @property
    def beyond_plain(self) -> np.ndarray:
        """What `--max-extra` caps, by device."""
        return self.ours.extra_by_device - self.plain.extra_by_device


def simulate(
    people: Population,
    nights: int = 5,
    *,
    visits: int = 3000,
    sample: int = 40_000,
    seed: int = 1,
    forger: Literal["gain", "waste"] | None = None,
    untuned: bool = False,
    **export_options: object,
) -> Iterator[Night]:
    """`visits` come each day, and the truth is taken from a `sample` of others."""
    site = made_up_site(people.site_seed)
    judges = traffic(site, people, sample, np.random.default_rng([seed, people.site_seed]))
    model, rules = False, read_rules(site, PublishedRules())
    with tempfile.TemporaryDirectory() as out:
        for day in range(nights):
            draw = np.random.default_rng([seed, people.site_seed, 1 + day])
            log = Log(site, day, draw)
            log.add_visits(traffic(site, people, visits, draw), rules)
            if forger and day:
                log.add_forgeries(forger == "gain")
            table = log.table().with_columns(tags=pl.lit(None, pl.String)) if untuned else log.table()
            model = forefetch.train(table, update=model)
            plan = forefetch.export(model, "python", out, public=True, **export_options).plan
            exported = PublishedRules.from_json(Path(out, PYTHON_FILE).read_bytes().partition(b"\n")[2])
            before, rules = _learned(rules), read_rules(site, exported)
            files = dict.fromkeys([HOVER_PATH, for_touch(HOVER_PATH)], documents.plain(plan, "moderate"))
            plain = read_rules(site, PublishedRules(files, default=f'"{HOVER_PATH}"'))
            immediate, eager = now = _learned(rules)
            changed = (now ^ before).sum() / max((now | before).sum(), 1)
            truths = truth(judges, rules), truth(judges, plain)
            yield Night(plan, *truths, immediate.sum(axis=(1, 2)), eager.sum(), changed)


def truth(judges: Traffic, rules: Rules) -> Truth:
    views, outcome = judges.views, browse(judges, rules)
    saved = (views.shown - views.asked - outcome.wait)[views.source >= 0]
    extra = np.isfinite(outcome.fetched).sum(axis=1) - outcome.used
    follows, phone = judges.follows[views.visit], judges.phone[views.visit]
    by_device = [extra[follows & ~phone].mean(), extra[follows & phone].mean()]
    return Truth(1000 * saved.mean(), extra.mean(), np.array(by_device))


def _learned(rules: Rules) -> np.ndarray:
    return np.array([rules.named("immediate"), rules.named("eager")])


def _row(night: Night) -> Iterator[str]:
    for name, true in (("forefetch", night.ours), ("hover", night.plain)):
        choice = night.plan.estimate.choice(name)
        yield _beside(choice.saved_ms, true.saved_ms, ".0f")
        yield _beside(choice.extra_requests, true.extra_requests, ".1%")
    yield ", ".join(f"{extra:.1%}" for extra in night.beyond_plain)
    yield from (", ".join(map(str, night.immediate)), str(night.eager), f"{night.changed:.0%}")


def _beside(estimated: float, true: float, form: str) -> str:
    return f"{estimated:{form}} / {true:{form}}" + (f" ({estimated / true - 1:+.0%})" if true else "")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("--only", action="append", choices=POPULATIONS, help="a population; may be repeated")
    parser.add_argument("--held-back", action="store_true", help="only the population for a single last run")
    parser.add_argument("--nights", type=int)
    parser.add_argument("--visits", type=int, help="in a day")
    parser.add_argument("--sample", type=int, help="the visits from which the truth is taken")
    parser.add_argument("--seed", type=int, default=5, help="the tuning was designed on seeds 1 to 4")
    parser.add_argument("--max-extra", help="as for export")
    parser.add_argument(
        "--forger", nargs="?", const="gain", choices=("gain", "waste"), help="what is forged, from day 1 on"
    )
    parser.add_argument("--untuned", action="store_true", help="blank the tags in the log")
    options = vars(parser.parse_args())
    del options["data"], options["rounds"]
    chosen = {name: POPULATIONS[name] for name in options.pop("only", POPULATIONS)}
    both = ", ".join(DEVICES)
    headings = ["night", "saved, ms", "extra requests", "`moderate`: saved, ms", "`moderate`: extra requests"]
    headings += [f"true extra beyond `moderate` ({both})", f"immediate ({both})", "eager", "changed"]
    for name, people in ({"held-back": HELD_BACK} if options.pop("held_back", False) else chosen).items():
        rows = [(number, *_row(night)) for number, night in enumerate(simulate(people, **options), 1)]
        print_table(f"{name}: estimate / truth (error)", headings, rows)


if __name__ == "__main__":
    main()
