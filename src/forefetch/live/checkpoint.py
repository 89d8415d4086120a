"""The model file of a running proxy or warmer: noticing a new one, and adding a proxy's requests to it."""

import io
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from forefetch.errors import ForefetchError
from forefetch.files import PathLike
from forefetch.live.batch import RequestBatch
from forefetch.predict.history import FROM_PROXY, History
from forefetch.predict.model import Model
from forefetch.predict.model_file import WriteLock, load

Stamp = tuple[int, int, int]

_PACKED_REQUESTS = 5000
_PARTS_PER_TABLE = 40
_MOST_BYTES = 32_000_000  # a million requests or more

_log = logging.getLogger("forefetch")


class Checkpoint:
    """Loads the model, and shows when another has taken its place."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._lock = Path(path), WriteLock(path)
        self._loaded: Stamp | None = None
        self._tried: Stamp | None = None  # the last file that loading was tried on

    def has_news(self) -> bool:
        """Whether the file has changed since loading it was last tried."""
        return self._stamp() not in (None, self._loaded, self._tried)

    def is_writable(self, seconds: float = 0) -> bool:
        """Whether other writers finish within so many seconds, and the file has not failed to load."""
        with self._lock.if_free(seconds) as free:
            return free and (self.has_news() or self._stamp() in (None, self._loaded))

    def load(self) -> Model:
        self._tried = self._stamp()
        model, self._loaded = load(self.path), self._tried
        return model

    def load_or_create(self, saving: bool) -> Model:
        """Load the model. If there is none, first write an empty one, which shows that saving works."""
        if self._stamp() is None:
            if not saving:
                raise ForefetchError(f"There is no model at {self.path}, and none would be saved there.")
            with self._lock.waiting():  # a first training run may be writing one
                if self._stamp() is None:
                    Model(history=History(made_by="train analyze")).save(self.path)
                    _log.info("There was no model at %s; starting a new one.", self.path)
        return self.load()

    def _stamp(self) -> Stamp | None:
        try:
            stat = self.path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size


class UnsavedRequests:
    """A proxy's requests since its last save. They hold addresses, so they stay in memory, compressed.

    If saving keeps failing, the oldest are dropped.
    """

    def __init__(self) -> None:
        self._loose: list[RequestBatch] = []
        self._durations: list[float] = []
        self._packed: deque[bytes] = deque()

    def __bool__(self) -> bool:
        return bool(self._durations or self._packed)

    def is_half_full(self) -> bool:
        return sum(map(len, self._packed)) > _MOST_BYTES // 2

    def add(self, batch: RequestBatch, durations: Sequence[float]) -> None:
        """Take requests that ended at their times, after so many seconds."""
        self._loose.append(batch)
        self._durations += durations
        if len(self._durations) >= _PACKED_REQUESTS:
            self._pack()

    def oldest(self) -> pl.DataFrame:
        """The oldest unsaved requests, as a request table of bounded size."""
        self._pack()
        return pl.concat(map(pl.read_parquet, list(self._packed)[:_PARTS_PER_TABLE]))

    def batches(self) -> Iterator[RequestBatch]:
        """All of them, as they were added."""
        self._pack()
        for table in map(pl.read_parquet, self._packed):
            batch = RequestBatch.of_table(table)
            yield batch._replace(personal=table["user"].is_not_null().to_list(), user=[None] * table.height)

    def drop_oldest(self) -> None:
        """Forget the requests that `oldest` just gave, once they are saved."""
        self._packed = deque(list(self._packed)[_PARTS_PER_TABLE:])

    def _pack(self) -> None:
        if not self._durations:
            return
        batch, packed = RequestBatch.joined(self._loose), io.BytesIO()
        batch.table().with_columns(
            duration=pl.Series(self._durations, dtype=pl.Float64),
            cache_status=pl.lit(FROM_PROXY),
            # Training takes what only named users get for private.
            user=pl.when(pl.Series(batch.personal)).then(pl.lit("signed in")),
        ).write_parquet(packed, compression_level=1, statistics=False)
        self._loose, self._durations = [], []
        self._packed.append(packed.getvalue())
        while sum(map(len, self._packed)) > _MOST_BYTES:
            self._packed.popleft()
