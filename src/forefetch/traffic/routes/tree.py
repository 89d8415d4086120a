"""A site's routes as a tree of literal parts and slots: learning it, and finding the route of URLs."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.traffic.encoding.dictionary import Ids, Mask, pick
from forefetch.traffic.routes.patterns import PLAIN_VALUES, TAKERS, Part, Parts, Slot
from forefetch.traffic.routes.segments import MOST_PARTS, Segments, segments_of
from forefetch.traffic.routes.slots import Numbers, SlotChooser, Values

_EDGES = pl.Schema({"node": pl.Int64, "lead": pl.String, "text": pl.String, "slot": pl.Int8})
_MOST_FIXED_WORDS = 40
_PLAIN_VALUES = pl.Series([PLAIN_VALUES.get(slot, "") for slot in Slot])
_LOW_HALF = 2**32 - 1  # two ids share one integer, to be sorted and counted as a pair


class RouteTree:
    """Patterns that share their beginnings. Node 0 is the root, and edge `n` leads to node `n + 1`.

    A URL takes the route that is most specific at the first part where routes differ.
    """

    def __init__(self, edges: pl.DataFrame, ends: NDArray[np.int64]) -> None:
        self._edges, self.ends = edges, ends
        self.parents: NDArray[np.int64] = np.append(0, edges["node"].to_numpy())
        self._route_of_node = np.full(edges.height + 1, -1, np.int32)
        self._route_of_node[ends] = np.arange(len(ends))
        labels = edges.select(
            pl.col("slot").cast(pl.String) + "\n" + pl.col("lead") + pl.col("text")
        ).to_series()
        self._labels = labels.unique().sort()
        keys = self.parents[1:] * len(self._labels) + self._label_ids(labels)
        self._order = np.argsort(keys)
        self._keys = np.append(keys[self._order], np.iinfo(np.int64).max)

    @classmethod
    def learn(cls, urls: pl.Series | Segments, served: ArrayLike = True, weights: ArrayLike = 1.0) -> Self:
        """The routes of distinct URLs. Only those that were `served` are evidence of a slot.

        A URL with stand-ins has the weight of the URLs that it stands for.
        """
        cut = urls if isinstance(urls, Segments) else segments_of(urls)
        served, weights = (np.broadcast_to(column, len(cut.starts)) for column in (served, weights))
        cut = _sorted(cut)
        parts, choose_slots = cut.distinct, SlotChooser(cut.distinct)
        is_segment = ((parts["lead"] == "/") & (parts["value"] != "")).to_numpy()
        is_word = is_segment & (parts["slot"] == Slot.TEXT).to_numpy()
        nodes, edges = np.zeros(len(cut.starts), np.int64), _EDGES.to_frame()
        rows = np.flatnonzero((cut.lengths > 0) & (cut.lengths <= MOST_PARTS))
        whole, contexts = rows, pl.Series([""])
        for level in cut.levels():
            rows = rows[cut.lengths[rows] > level]
            if not len(rows):  # only URLs with too many parts go deeper
                break
            keys, value = np.unique(nodes[rows] << 32 | cut.at(rows, level), return_inverse=True)
            node, part = keys >> 32, keys & _LOW_HALF
            before = cut.at(rows, level - 1) if level else np.full(len(rows), parts["part"].index_of("/"))
            steps = np.unique(value << 32 | before)
            goes_on = (cut.lengths[rows] > level + 1) & served[rows]
            earlier, after = value[goes_on], cut.at(rows[goes_on], level + 1)
            values = Values(
                node,
                part,
                before=steps[np.diff(steps >> 32, prepend=-1) != 0] & _LOW_HALF,
                parents=np.bincount(steps >> 32),
                urls=np.bincount(value, weights[rows]),
                served=np.bincount(value, served[rows]) > 0,
                deeper=np.bincount(earlier, is_segment[after], len(keys)) > 0,
                shared=_shared_words(node, earlier[is_word[after]], after[is_word[after]]),
            )
            new, edge = _edges(node, parts[part], choose_slots(values, contexts))
            nodes[rows], edges = len(contexts) + edge[value], pl.concat([edges, new])
            example = new["text"] + _PLAIN_VALUES.gather(new["slot"])
            contexts.append(contexts.gather(new["node"]) + new["lead"] + example)
        return cls(edges, np.unique(nodes[whole]))

    def __len__(self) -> int:
        return len(self.ends)

    def match(self, urls: pl.Series | Segments, among: Mask | None = None) -> Ids:
        """The route of each URL, or -1. `among` says which routes may be chosen."""
        eligible = pick(np.ones(len(self), np.bool_) if among is None else among, self._route_of_node, False)
        cut = urls if isinstance(urls, Segments) else segments_of(urls)
        routes = np.full(len(cut.starts), -1, np.int32)
        options = self._options(cut.distinct)
        rows = np.flatnonzero(cut.lengths > 0)
        nodes = np.zeros(len(rows), np.int64)
        for level in cut.levels():
            # Every way through the tree is followed at once; a URL's ways stay in order of preference.
            labels = options[cut.at(rows, level)]
            ways, choices = np.nonzero(labels >= 0)
            keys = nodes[ways] * len(self._labels) + labels[ways, choices]
            places = np.searchsorted(self._keys, keys)
            found = self._keys[places] == keys
            rows, nodes = rows[ways[found]], self._order[places[found]] + 1
            done = cut.lengths[rows] == level + 1
            arrived = np.flatnonzero(done & eligible[nodes])
            best = arrived[np.diff(rows[arrived], prepend=-1) != 0]
            routes[rows[best]] = self._route_of_node[nodes[best]]
            rows, nodes = rows[~done], nodes[~done]
        return routes

    def parts(self) -> list[Parts]:
        """The pattern of each route."""
        paths: list[Parts] = [()]
        for parent, lead, text, slot in self._edges.iter_rows():
            paths.append((*paths[parent], Part(lead, text, Slot(slot))))
        return [paths[end] for end in self.ends]

    def _options(self, distinct: pl.DataFrame) -> NDArray[np.int64]:
        """For each part, the labels of the edges that may take it, the most specific first, or -1."""
        takers = (
            {int(kind): f"{int(slots[choice])}\n" for kind, slots in TAKERS.items() if choice < len(slots)}
            for choice in range(3)
        )
        slots = (pl.col("slot").replace_strict(one, default=None) + pl.col("lead") for one in takers)
        labels = distinct.select(pl.concat(["0\n" + pl.col("part"), *slots])).to_series()
        return np.ascontiguousarray(self._label_ids(labels).reshape(4, -1).T)

    def _label_ids(self, labels: pl.Series) -> NDArray[np.int64]:
        if self._labels.is_empty():
            return np.full(len(labels), -1, np.int64)
        places = self._labels.search_sorted(labels).clip(0, len(self._labels) - 1)
        known = (self._labels.gather(places) == labels).fill_null(False).to_numpy()
        return np.where(known, places.to_numpy().astype(np.int64), -1)


def some_of(cut: Segments, rows: NDArray[Any]) -> Segments:
    """Some of the URLs that were cut, without cutting them again."""
    return cut._replace(starts=cut.starts[rows], lengths=cut.lengths[rows])


def _sorted(cut: Segments) -> Segments:
    """The same with its distinct parts in order, and with "/" among them, which stands before the first."""
    parts = pl.concat([cut.distinct, segments_of(pl.Series(["/"])).distinct])
    ranks = parts["part"].rank("dense").to_numpy().astype(np.int32) - 1
    return cut._replace(ids=ranks[cut.ids], distinct=parts.unique("part").sort("part"))


def _shared_words(nodes: Numbers, values: Numbers, words: Numbers) -> Numbers:
    """For each value, how many of the words that follow it also follow another value at its node."""
    pairs = np.unique(values << 32 | words)
    value = pairs >> 32
    _, word, uses = np.unique(nodes[value] << 32 | pairs & _LOW_HALF, return_inverse=True, return_counts=True)
    # A value with many words after it is a folder of names, and tags and categories may well share those.
    has_few = np.bincount(value, minlength=len(nodes)) <= _MOST_FIXED_WORDS
    return np.bincount(value, uses[word] > 1, len(nodes)) * has_few


def _edges(nodes: Numbers, parts: pl.DataFrame, slots: Numbers) -> tuple[pl.DataFrame, Numbers]:
    """The distinct edges that take these parts from these nodes, and the one that takes each."""
    edges = parts.select(
        node=nodes,
        lead="lead",
        text=pl.when(pl.Series(slots == 0)).then("value").otherwise(pl.lit("")),
        slot=slots,
    )
    ranks = edges.to_struct().rank("dense").to_numpy().astype(np.int64) - 1
    return edges[np.unique(ranks, return_index=True)[1]], ranks
