"""Where data waits between the stages of training: in memory while it fits, and then on disk."""

import io
import pickle
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Generic, TypeVar

import polars as pl

from forefetch.errors import ForefetchError

Item = TypeVar("Item")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, pl.DataFrame):
            return NotImplemented
        has_text = pl.String in value.dtypes  # which shrinks to a quarter; keys do not shrink at all
        encoded = {name: kind for name, kind in value.schema.items() if isinstance(kind, pl.Categorical)}
        plain = value.with_columns(value[name].to_physical() for name in encoded) if encoded else value
        stream = plain.write_ipc_stream(None, compression="lz4" if has_text else "uncompressed")
        return _frame, (stream.getvalue(), encoded)


def _frame(stream: bytes, encoded: dict[str, pl.Categorical]) -> pl.DataFrame:
    """Encoded columns find their dictionaries again, which stay in this process."""
    frame = pl.read_ipc_stream(stream)
    return (
        frame.with_columns(pl.col(name).cat.to(kind) for name, kind in encoded.items()) if encoded else frame
    )


def pack(item: object) -> bytes:
    """Frames, and whatever holds them, as bytes for this run's own use."""
    packed = io.BytesIO()
    _Pickler(packed, pickle.HIGHEST_PROTOCOL).dump(item)
    return packed.getvalue()


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


def detached(item: Item) -> Item:
    """A copy with text of its own. Rows picked from a table are views, which keep all its text in memory."""
    copy: Item = unpack(pack(item))
    return copy


class SpillBuffer(Generic[Item]):
    """Items under numbers. Those that come after the first `room` bytes go to a temporary file.

    The file has no name, so the system frees it however the process ends. Threads may share a buffer.
    """

    def __init__(self, room: int) -> None:
        self._room = room
        self._held: dict[int, list[Item]] = defaultdict(list)
        self._stored: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and lengths
        self.sizes: Counter[int] = Counter()
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def spilled(self) -> bool:
        return self._room < 0

    def put(self, number: int, item: Item, size: int) -> None:
        with self._lock:
            self._room -= size
            self.sizes[number] += size
            if not self.spilled:
                self._held[number].append(item)
                return
        self._store(number, pack(item))

    def items(self, number: int) -> Iterator[Item]:
        """The items under a number, in the order in which one thread put them. Call it once all are in."""
        yield from self._held.get(number, ())
        for offset, length in self._stored.get(number, ()):
            with self._open() as file:
                file.seek(offset)
                packed = file.read(length)
            yield unpack(packed)

    def release(self, number: int) -> None:
        self._held.pop(number, None)

    def close(self) -> None:
        self._held.clear()
        if self._file:
            with suppress(OSError):  # it would try again to write what a full disk refused
                self._file.close()

    def _store(self, number: int, packed: bytes) -> None:
        with self._open() as file:
            self._stored[number].append((file.seek(0, io.SEEK_END), len(packed)))
            file.write(packed)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(prefix="forefetch-")  # noqa: SIM115
                yield self._file
        except OSError as error:
            raise ForefetchError(
                f"Cannot keep temporary data in {tempfile.tempdir or 'any folder'}: {error.strerror}; "
                "free some space, or set TMPDIR to a larger disk."
            ) from error
