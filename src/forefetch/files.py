"""Output files: which may be replaced, and replacing one so that readers never see a part of it."""

import os
import re
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from forefetch.errors import ForefetchError, UsageError

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]

_BEGINNING_BYTES = 65536


def check_output(
    path: PathLike,
    kind: str,
    is_ours: Callable[[Path], bool],
    *,
    inputs: Iterable[PathLike] = (),
    option: str = "--out",
) -> None:
    """Refuse an output path unless it is free, or holds what the command wrote and can write again.

    Every command calls this before its work starts. `is_ours` tells its output by the content, and `kind`
    names it, as in "a report from `analyze`". None of the `inputs` is replaced, under whatever name.
    """
    target = Path(path)
    try:
        if not target.exists():
            return _check_folder(target, option)
        if not target.is_file():
            raise ForefetchError(f"Cannot write {path}: it is not a regular file.")
        if any(Path(file).exists() and target.samefile(file) for file in inputs):
            raise UsageError(f"{path} is one of the inputs; choose another {option}.")
        if target.stat().st_size and not is_ours(target):
            raise UsageError(f"{path} exists and is not {kind}; move it, or choose another {option}.")
        _check_folder(target, option)
    except OSError as error:
        raise cannot_write(path, error) from error


def begins_with(pattern: bytes) -> Callable[[Path], bool]:
    """An `is_ours` for `check_output`: whether a regular expression matches at the start of the file."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(_BEGINNING_BYTES), re.DOTALL) is not None

    return matches


@contextmanager
def replacing(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` when the block ends without error.

    The file keeps its owner and mode, except that a `private` one is never open to all users.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ForefetchError(f"Cannot write {path}: it is not a regular file.")
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target)
        try:
            with _created(scratch, 0o600 if private or target.exists() else 0o666) as descriptor:
                yield scratch
                os.fsync(descriptor)
                if private or target.exists():
                    copy_owner(target, descriptor)
                if target.exists():
                    scratch.chmod(stat.S_IMODE(target.stat().st_mode) & (0o770 if private else 0o777))
                if sys.platform != "win32":  # while it is still locked; Windows renames no open file
                    scratch.replace(target)
            if sys.platform == "win32":
                scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def copy_owner(target: Path, descriptor: int) -> None:
    """Give an open file the owner of `target`, or of its folder if it is new, as far as we are allowed.

    Otherwise one run as root would lock a service out of its own files.
    """
    if sys.platform == "win32" or not (target.exists() or os.geteuid() == 0):
        return
    like = (target if target.exists() else target.parent).stat()
    for user, group in ((-1, like.st_gid), (like.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, user, group)


def cannot_write(path: PathLike, error: OSError) -> ForefetchError:
    return ForefetchError(f"Cannot write {path}: {error.strerror or error}.")


def _check_folder(target: Path, option: str) -> None:
    nearest = next(folder for folder in target.resolve().parents if folder.exists())
    if not nearest.is_dir():
        raise ForefetchError(f"Cannot write {target}: {nearest} is a file; choose another {option}.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ForefetchError(f"Cannot write {target}: permission denied; choose another {option}.")


@contextmanager
def _created(scratch: Path, mode: int) -> Iterator[int]:
    """Create a scratch file, and hold a lock that shows it to be in use."""
    while True:
        descriptor = os.open(scratch, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        try:
            if sys.platform != "win32":
                with suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            if scratch.exists():  # or another writer took it for abandoned just before the lock
                yield descriptor
                return
        finally:
            os.close(descriptor)


def _remove_abandoned(target: Path) -> None:
    """Delete the scratch files of killed writers, which nobody holds any more."""
    prefix = f".{target.name}."
    with suppress(PermissionError):  # a folder may be writable and not listable
        for name in os.listdir(target.parent):  # noqa: PTH208 - far quicker in a full folder
            if name.startswith(prefix) and re.fullmatch(r"[0-9a-f]{8}\.tmp", name.removeprefix(prefix)):
                with suppress(OSError):
                    _remove_unless_held(target.with_name(name))


def _remove_unless_held(scratch: Path) -> None:
    if sys.platform == "win32":  # which deletes no open file
        scratch.unlink()
    else:
        with scratch.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            scratch.unlink()


def user_folder(find: Callable[[str], Path]) -> Path:
    """Forefetch's folder, by a function of `platformdirs`. A user with no home gets one that cannot exist."""
    try:
        return find("forefetch")
    except RuntimeError:
        return Path(os.devnull, "no home folder")


def cache_folder() -> Path:
    """Where compiled code and templates are kept."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_folder(platformdirs.user_cache_path))
