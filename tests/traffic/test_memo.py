from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from forefetch.traffic.encoding.memo import TextMemo


def lengths(texts):
    return pl.DataFrame({"length": texts.str.len_chars()})


def test_each_text_is_read_once():
    seen = []
    memo = TextMemo(lambda texts: (seen.extend(texts), lengths(texts))[1])
    assert memo(pl.Series([], dtype=pl.String)).length.tolist() == []
    assert memo(pl.Series(["ab", "c", "ab", None])).length.tolist() == [2, 1, 2, 0]
    assert memo(pl.Series(["def", "c"])).length.tolist() == [3, 1]
    assert sorted(seen) == ["", "ab", "c", "def"]


def test_threads_get_right_answers_while_it_overflows(monkeypatch):
    monkeypatch.setattr("forefetch.traffic.encoding.memo._CAPACITY", 50)
    memo = TextMemo(lengths)

    def is_right(seed):
        sizes = np.random.default_rng(seed).integers(300, size=40).tolist()
        return memo(pl.Series(["x" * size for size in sizes])).length.tolist() == sizes

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(150)))
