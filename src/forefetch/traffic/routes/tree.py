"""A site's routes as a tree of literal parts and slots: learning it, and finding the route of URLs."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.traffic.encoding.dictionary import Ids, Mask, pick
from forefetch.traffic.routes.patterns import PLAIN_VALUES, TAKERS, Part, Parts, Slot
from forefetch.traffic.routes.segments import MOST_PARTS, Segments, segments_of
from forefetch.traffic.routes.slots import choose_slots

_EDGES = pl.Schema({"node": pl.Int64, "lead": pl.String, "text": pl.String, "slot": pl.Int8})
_MOST_FIXED_WORDS = 40
_PLAIN_VALUES = {int(slot): value for slot, value in PLAIN_VALUES.items()}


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
        nodes, edges = np.zeros(len(cut.starts), np.int64), _EDGES.to_frame()
        rows = np.flatnonzero((cut.lengths > 0) & (cut.lengths <= MOST_PARTS))
        whole, contexts = rows, pl.Series([""])
        for level in cut.levels():
            rows = rows[cut.lengths[rows] > level]
            if not len(rows):  # only URLs with too many parts go deeper
                break
            steps = _steps(cut, rows, level, nodes[rows], served[rows], weights[rows])
            new, children = _grown(steps, cut.distinct, contexts)
            nodes[rows], edges = children, pl.concat([edges, new])
            value = pl.col("slot").replace_strict(_PLAIN_VALUES, default=pl.col("text"))
            contexts.append(
                new.select(pl.lit(contexts.gather(new["node"])) + pl.col("lead") + value).to_series()
            )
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


def _steps(
    cut: Segments,
    rows: NDArray[np.int64],
    level: int,
    nodes: NDArray[np.int64],
    served: NDArray[np.bool_],
    weights: NDArray[np.float64],
) -> pl.DataFrame:
    """Each URL's part at this level, with where it comes from and whether its path goes on."""
    goes_on = (cut.lengths[rows] > level + 1) & served
    after = np.full(len(rows), -1, np.int32)
    after[goes_on] = cut.at(rows[goes_on], level + 1)
    is_segment = ((cut.distinct["lead"] == "/") & (cut.distinct["value"] != "")).to_numpy()
    is_word = is_segment & (cut.distinct["slot"] == Slot.TEXT).to_numpy()
    return pl.DataFrame(
        {
            "node": nodes,
            "id": cut.at(rows, level),
            "before": cut.at(rows, max(level - 1, 0)),
            "word_after": np.where(pick(is_word, after, False), after, -1),
            "deeper": pick(is_segment, after, False),
            "served": served,
            "urls": weights,
            "first": not level,
        }
    )


def _shared_words(steps: pl.DataFrame) -> pl.DataFrame:
    """For each value, how many of the words that follow it also follow another value at its node."""
    pairs = steps.filter(pl.col("word_after") >= 0).select("node", "id", "word_after").unique()
    shared = pairs.with_columns(shared=pl.len().over("node", "word_after") > 1)
    # A value with many words after it is a folder of names, and tags and categories may well share those.
    return shared.group_by("node", "id").agg(pl.col("shared").sum() * (pl.len() <= _MOST_FIXED_WORDS))


def _grown(
    steps: pl.DataFrame, distinct: pl.DataFrame, contexts: pl.Series
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """The edges that these steps need, and the node where each step arrives.

    `contexts` has an example of the URLs up to each node so far.
    """
    values = steps.group_by("node", "id").agg(
        pl.col("urls").sum(),
        pl.col("served", "deeper", "first").any(),
        pl.col("before").min(),
        parents=pl.col("before").n_unique(),
    )
    values = values.join(_shared_words(steps), on=["node", "id"], how="left").fill_null(0)
    values = values.hstack(distinct[values["id"]]).with_columns(
        before=pl.when("first").then(pl.lit("/")).otherwise(distinct["part"].gather(values["before"])),
        context=contexts.gather(values["node"]),
    )
    values = values.with_columns(slot=choose_slots(values))
    values = values.with_columns(text=pl.when(pl.col("slot") == 0).then("value").otherwise(pl.lit("")))
    edges = values.select(_EDGES.names()).unique().sort(_EDGES.names())
    children = values.join(edges.with_row_index("child", len(contexts)), on=_EDGES.names())
    arrivals = steps.join(children.select("node", "id", "child"), on=["node", "id"], maintain_order="left")
    return edges, arrivals["child"].to_numpy().astype(np.int64)
