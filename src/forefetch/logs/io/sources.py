"""Finding the log files that paths, folders, globs and URLs name, and opening them however compressed."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from forefetch.errors import DamagedLogError, ForefetchError, UsageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

STANDARD_INPUT = "-"
ARCHIVE_NAME = re.compile(r"\.(?:gz|bz2|xz|zst|parquet)(?:[.-][0-9]+)?$")

_NOT_TEXT = {
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\x00){8}|(?:\x00[ -~]){8}": "is in UTF-16 or UTF-32; save it as UTF-8",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"(?s:.{257})ustar[\x00 ]": "is a tar archive; unpack it first",
    rb"\x1f\x8b": "is compressed twice; decompress it once",
}
_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,  # pzstd starts with a skippable frame
}


@dataclass(frozen=True)
class LogFile:
    name: str  # a path, an fsspec URL, or - for standard input
    size: int | None = None  # as stored; None for a pipe, which can be read only once
    named: bool = True  # False when a folder or glob brought it in

    def __str__(self) -> str:
        return "standard input" if self.name == STANDARD_INPUT else self.name


def find_files(source: Source) -> list[LogFile]:
    """Every file that the paths, folders, globs and URLs name, each once."""
    names = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(names, Sequence) or not all(isinstance(name, str | os.PathLike) for name in names):
        raise UsageError("A log is a path, a list of paths or a Polars frame.")
    if not names or "" in names:
        raise UsageError("Name a log to read.")
    files: dict[object, LogFile] = {}
    for name in (os.fspath(name) for name in names):
        for identity, file in _remote_files(name) if is_remote(name) else _local_files(name):
            files.setdefault(identity, file)
    return list(files.values())


def is_remote(name: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]+://", name) is not None


def remote_location(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    try:
        import fsspec

        filesystem, path = fsspec.core.url_to_fs(url)
    except ImportError as error:
        raise ForefetchError(f"Reading {url} needs forefetch's `cluster` extra: {error}.") from error
    except ValueError as error:
        raise ForefetchError(f"Cannot read {url}: {error}.") from error
    return filesystem, path


def _local_files(name: str) -> Iterator[tuple[object, LogFile]]:
    if name == STANDARD_INPUT:
        yield name, LogFile(name)
        return
    try:
        for path, named in _local_paths(name):
            facts = path.stat()
            size = facts.st_size if stat.S_ISREG(facts.st_mode) else None
            yield (facts.st_dev, facts.st_ino or path.resolve()), LogFile(str(path), size, named)
    except OSError as error:
        raise ForefetchError(f"Cannot read {error.filename or name}: {error.strerror}.") from error


def _local_paths(name: str) -> list[tuple[Path, bool]]:
    given = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's own raises for an unknown user
    if given.exists() and not given.is_dir():
        return [(given, True)]
    matches = [given] if given.is_dir() else [*map(Path, glob.glob(str(given), recursive=True))]  # noqa: PTH207
    if not matches:
        raise ForefetchError(
            f"No file matches {name}." if glob.has_magic(name) else f"{name} does not exist."
        )
    paths = [path for match in matches for path in _within(match) if path.is_file()]
    if not paths:
        raise ForefetchError(f"There are no files in {name}.")
    return [(path, False) for path in sorted(paths)]


def _within(path: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    if not path.is_dir():
        yield path
        return
    for folder, subfolders, names in os.walk(path, onerror=fail):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _remote_files(url: str) -> Iterator[tuple[object, LogFile]]:
    filesystem, path = remote_location(url)
    try:
        found = (
            filesystem.glob(path, detail=True) if glob.has_magic(path) else filesystem.find(path, detail=True)
        )
    except Exception as error:  # each store has exceptions of its own
        raise ForefetchError(f"Cannot list {url}: {error}.") from error
    sizes = {name: facts["size"] for name, facts in sorted(found.items()) if facts["type"] == "file"}
    if not sizes:
        raise ForefetchError(f"No file matches {url}.")
    for name, size in sizes.items():
        full_name = filesystem.unstrip_protocol(name)
        yield full_name, LogFile(full_name, size, named=name == path)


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
            start = stored.peek(4096)
            decompress = next((use for magic, use in _DECOMPRESSORS.items() if re.match(magic, start)), None)
            if (
                not decompress
                and ARCHIVE_NAME.search(file.name)
                and start[:4] != b"PAR1"
                and is_binary(start)
            ):
                raise DamagedLogError(f"{file} is a damaged archive: its header is not that of its format.")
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


def check_container(file: str, start: bytes) -> None:
    """Refuse a file that may well hold a log, but must be unpacked or converted first."""
    for signature, complaint in _NOT_TEXT.items():
        if re.match(signature, start):
            raise DamagedLogError(f"{file} {complaint}.")


def is_binary(start: bytes) -> bool:
    start = start[:4096]
    return 20 * len(re.findall(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", start)) > len(start)
