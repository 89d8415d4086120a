"""Opening a log wherever it is kept and however it is compressed."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from forefetch.logs.io.sources import STANDARD_INPUT, LogFile, is_remote, remote_location
from forefetch.logs.parsing.refusals import DamagedLogError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,  # pzstd starts with a skippable frame
}


class OpenLog(NamedTuple):
    content: io.BufferedReader  # decompressed
    stored: io.BufferedReader

    def position(self) -> int:
        """How many of the stored bytes have been read."""
        return self.stored.tell() if self.stored.seekable() else 0


@contextmanager
def open_log(file: LogFile) -> Iterator[OpenLog]:
    """Open a log; a failure to read it, at any point, becomes an error that names it."""
    try:
        with _open_stored(file.name) as stored:
            start = stored.peek(16)
            decompress = next((use for magic, use in _DECOMPRESSORS.items() if re.match(magic, start)), None)
            yield OpenLog(decompress(stored) if decompress else stored, stored)
    except EOFError as error:
        raise DamagedLogError(f"{file} is truncated: the archive ends before its data does.") from error
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DamagedLogError(f"{file} is a damaged archive: {error}.") from error
    except OSError as error:
        raise DamagedLogError(f"Cannot read {file}: {error.strerror or error}.") from error


def _open_stored(name: str) -> io.BufferedReader:
    if name == STANDARD_INPUT:
        # Not sys.stdin itself: a thread that waits on it would hold its lock when Python exits.
        return open(sys.stdin.fileno(), "rb", closefd=False)
    if is_remote(name):
        filesystem, path = remote_location(name)
        return io.BufferedReader(filesystem.open(path, "rb"))
    return Path(name).open("rb")
