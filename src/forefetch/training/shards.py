"""Sequence counts cut by key into shards, which can be added up one at a time."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from forefetch.mining.row_sums import in_key_order, pair_keys
from forefetch.mining.sequences import SequenceCounts

_BYTES_PER_ROW = 24


def size(counts: SequenceCounts) -> int:
    return (counts.objects.height + counts.pages.height) * _BYTES_PER_ROW


def split(counts: SequenceCounts, shards: int) -> dict[int, SequenceCounts]:
    if shards == 1:
        return {0: counts}
    objects, pages = _split(counts.objects, shards), _split(counts.pages, shards)
    return {shard: replace(counts, objects=objects[shard], pages=pages[shard]) for shard in range(shards)}


def portion(counts: SequenceCounts, number: int, portions: int) -> SequenceCounts:
    """One of the further parts into which a shard can be cut."""
    if portions == 1:
        return counts
    return counts.mapped(lambda frame: frame.filter(pair_keys(frame) % portions == number))


def joined(parts: Sequence[SequenceCounts], limit: int) -> SequenceCounts:
    """Different shards as one, under one floor. In any order, this equals pruning them all at once."""
    objects_floor = max(part.objects_floor for part in parts)
    pages_floor = max(part.pages_floor for part in parts)
    objects = pl.concat(_above(part.objects, objects_floor) for part in parts)
    pages = pl.concat(_above(part.pages, pages_floor) for part in parts)
    counts = SequenceCounts(objects, pages, objects_floor, pages_floor)
    return counts.pruned(limit) if max(objects.height, pages.height) > limit else counts


def in_order(counts: SequenceCounts) -> SequenceCounts:
    """Ties between guesses go by row order, which must not depend on how the work was divided."""
    return counts.mapped(in_key_order)


def _above(frame: pl.DataFrame, floor: float) -> pl.DataFrame:
    return frame.filter(pl.col("count") > floor) if floor else frame


def _split(frame: pl.DataFrame, shards: int) -> list[pl.DataFrame]:
    """Equal ranges of keys."""
    frame = in_key_order(frame)
    context, follower = frame["context"].to_numpy(), frame["next"].to_numpy()
    starts = [
        bisect_left(
            range(frame.height), 2**64 // shards * shard, key=lambda at: int(context[at] ^ follower[at])
        )
        for shard in range(shards)
    ]
    return [frame[start:end] for start, end in pairwise([*starts, frame.height])]
