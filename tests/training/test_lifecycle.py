"""Random sequences of commands on one model: no count is lost or doubled, and no input is overwritten."""

import gzip
import os
from collections import Counter
from random import Random

import pytest

import forefetch
from forefetch.mining.contexts import ANY_KEY
from forefetch.traffic.encoding.keys import stable_key
from forefetch.training.intake import Intake
from tests.live.serving import AGENT, serve, started
from tests.training.models import DAY, line, saved, successes

PAGES = ["/", "/a.html", "/b.html", "/c.html"]


class Site:
    """Acts on real files, and keeps its own account of which lines the model must hold."""

    def __init__(self, folder, seed):
        self.random, self.folder, self.now, self.visitors = Random(seed), folder, 0, 0
        self.logs, self.model = folder / "logs", folder / "model.ff"
        self.logs.mkdir()
        self.log, self.proxy = self.logs / "access.log", None
        self.logged, self.unsaved, self.counted = [], [], set()
        self.traffic()
        self.traffic()
        self.updated, self.maker = False, "analyze" if seed % 2 else "train"
        getattr(self, self.maker)()

    def traffic(self, status=200):
        lines = []
        for _ in range(self.random.randint(10, 20)):
            self.visitors += 1
            for url in self.random.sample(PAGES, 3):
                self.now += self.random.randint(0, 4)
                client = f"203.0.{self.visitors // 250}.{self.visitors % 250}"
                lines.append(line(self.now, url, client, status) + AGENT)
        self.write(lines)
        if self.proxy:
            serve(self.proxy, lines, self.folder)
            self.unsaved += lines

    def outage(self):
        self.traffic(404)

    def stray(self):
        date = self.now + self.random.choice([60, 400, 27_000, -9000]) * DAY
        agent = self.random.choice([AGENT, ' "-" "Googlebot/2.1"'])
        self.write([line(date, "/stray.html", "192.0.2.1") + agent])

    def write(self, lines):
        with self.log.open("a") as file:
            file.writelines(text + "\n" for text in lines)
        self.logged += lines

    def rotate(self):
        old = self.log.read_bytes()
        (self.logs / f"access.log.{len(list(self.logs.iterdir()))}.gz").write_bytes(gzip.compress(old))
        self.log.write_bytes(self.random.choice([b"", bytes(70_000)]))

    def serve(self):
        self.proxy = self.proxy or started(self.model)
        self.traffic()

    def save(self):
        if self.proxy:
            self.updated |= self.proxy.save()
            self.counted |= set(self.unsaved)
            self.unsaved = []

    def kill(self):
        self.proxy, self.unsaved = None, []
        self.model.with_name(".model.ff.0123abcd.tmp").write_bytes(b"half a model")

    def update(self):
        start, end = sorted(self.random.sample(range(len(self.logged) + 1), 2))
        form = self.random.choice(["folder", "folder", "frame", "cut", "copy"])
        lines = {"cut": self.logged[start:], "copy": self.logged[:end]}.get(form, self.logged)
        log = self.logs if form == "folder" else saved(self.folder / "cut.log", lines)
        forefetch.train(forefetch.read(log) if form == "frame" else log, self.model, update=True)
        self.updated |= not self.counted >= set(lines)
        self.counted |= set(lines)
        assert not list(self.folder.glob(".*.tmp"))
        if self.proxy:
            self.proxy.renew()

    def train(self):
        with pytest.raises(forefetch.UsageError):
            forefetch.train(self.logs, self.log)
        self.afresh("train", self.model)

    def analyze(self):
        self.afresh("analyze", self.folder)

    def afresh(self, command, out):
        """A command replaces the model only if it made it, and nothing has been added since."""
        if self.updated or command != self.maker:
            with pytest.raises(forefetch.UsageError, match="--update"):
                getattr(forefetch, command)(self.logs, out)
            return
        getattr(forefetch, command)(self.logs, out)
        self.counted |= set(self.logged)
        if self.proxy:
            self.proxy.renew()

    def export(self):
        (own := self.folder / "urls.txt").write_text("/my/own/list\n")
        with pytest.raises(forefetch.UsageError):
            forefetch.export(self.model, "urls", self.folder)
        assert own.read_text() == "/my/own/list\n"
        forefetch.export(self.model, "urls", self.folder / "out", force=True)

    def check(self):
        served = Counter(text.split()[6] for text in self.counted if " 200 " in text)
        # At most an hour or so passes, which ages a count by a fraction of one request.
        expected = pytest.approx([served[url] for url in PAGES], abs=0.6)
        model = forefetch.load(self.model)
        assert [successes(model).get(url, 0) for url in PAGES] == expected
        tallies = dict(model.sequences.pages.filter(context=int(ANY_KEY)).select("next", "count").iter_rows())
        assert [tallies.get(stable_key(url), 0) for url in PAGES] == expected
        files = (
            gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes()
            for p in self.logs.iterdir()
        )
        assert sorted(b"".join(files).replace(b"\0", b"").decode().splitlines()) == sorted(self.logged)


# Those that come more than once are likelier.
STEPS = ["traffic", "outage", "stray", "rotate", "save", "kill", "train", "analyze", "export"]
STEPS += ["serve"] * 2 + ["update"] * 3


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREFETCH_SEEDS", "3"))))
def test_no_count_is_lost_or_doubled(tmp_path, seed):
    site = Site(tmp_path, seed)
    for step in site.random.sample(STEPS * 2, 2 * len(STEPS)):
        print(step)
        getattr(site, step)()
        site.check()


def test_the_check_notices_lines_that_count_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(Intake, "new_requests", lambda self, tables: (table for table in tables))
    site = Site(tmp_path, 0)
    forefetch.train(saved(tmp_path / "cut.log", site.logged[5:]), site.model, update=True)
    with pytest.raises(AssertionError):
        site.check()
