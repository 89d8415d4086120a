"""Running a rule of the batch code once for each distinct value of live traffic."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.live.batch import Texts, text_frame
from forefetch.traffic.encoding.memo import Memo


class RuleMemo(Memo):
    """Remembers the results of `rule`, which takes a frame of texts and gives a column for each field.

    A Polars call costs as much as a thousand look-ups, so most batches should need none. The rule sees
    rows in their order of arrival, so that any ids it hands out are repeatable.
    """

    def __init__(
        self, fields: np.dtype[np.void], rule: Callable[[pl.DataFrame], pl.DataFrame], capacity: int
    ) -> None:
        super().__init__(capacity)
        self._fields, self._rule = fields, rule

    def __call__(self, **columns: Texts) -> NDArray[np.void]:
        """One record for each row of the columns."""

        def read(rows: NDArray[np.int64]) -> NDArray[np.void]:
            results, new = np.zeros(len(rows), self._fields), rows.tolist()
            texts = text_frame(**{name: [values[row] for row in new] for name, values in columns.items()})
            for field in self._rule(texts) if new else ():
                results[field.name] = field.to_numpy()
            return results

        hashes = np.fromiter(map(hash, zip(*columns.values(), strict=True)), np.int64)
        records: NDArray[np.void] = self.get(hashes, read)
        return records
