"""Opening a model file, telling whether it may be replaced, and taking turns to write it."""

import logging
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from forefetch.calls import checked
from forefetch.errors import ForefetchError, UsageError
from forefetch.files import PathLike, cannot_write, check_output, copy_owner
from forefetch.predict.archive import VERSION, Stored, build, manifest_of, with_tables
from forefetch.predict.history import UPDATED
from forefetch.predict.migrations import migrate
from forefetch.predict.model import Model
from forefetch.predict.site import Site

Part = TypeVar("Part", bound=Site)


@checked
def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file written by `analyze`, `train` or `serve`."""
    return _read(Model, path)


def site_of(model: Site | PathLike) -> Site:
    """The site part of a model. Of a file, nothing else is read."""
    return model if isinstance(model, Site) else _read(Site, model)


def _read(kind: type[Part], path: PathLike) -> Part:
    names = [part.name for part in fields(kind)]
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = manifest_of(archive)
            if manifest["version"] > VERSION:
                raise ForefetchError(
                    f"{path} was written by a newer forefetch (model format {manifest['version']}, and this "
                    f"one reads up to {VERSION}); upgrade forefetch to open it."
                )
            stored = manifest["model"]
            if manifest["version"] < VERSION:
                migrate(stored := with_tables(stored, archive), manifest["version"])
            return build(kind, with_tables({name: stored[name] for name in names if name in stored}, archive))
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise ForefetchError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (ForefetchError, MemoryError):
        raise
    except Exception as error:  # damage shows as any of a dozen errors from zipfile, json and Polars
        raise ForefetchError(
            f"{path} is damaged, or is not a forefetch model; move it away, and run `forefetch train`."
        ) from error


def check_replaceable(path: PathLike, command: str, inputs: Iterable[PathLike] = ()) -> tuple[str, ...]:
    """Refuse a file that `command` could not write again. Gives the deny list of one that it could."""
    stored = _outline(path)
    check_output(path, "a model", lambda _: stored is not None, inputs=() if stored else inputs)
    if stored is None:
        return ()
    made_by = stored["history"]["made_by"]
    if command not in made_by.split():
        holds = f"is from `{made_by.split()[0]}`"
        holds = "holds what updates or a proxy have learned" if made_by == UPDATED else holds
        raise UsageError(
            f"The model {path} {holds}, which `{command}` would lose; add to it with `train --update`, "
            "or move it, or choose another --out."
        )
    return tuple(stored.get("deny", ()))


class WriteLock:
    """A lock on a model file, held from reading it until replacing it, so that no writer undoes another.

    The system releases it however its holder ends.
    """

    def __init__(self, path: PathLike) -> None:
        self._path, self._target = path, Path(path).resolve()
        self._file = self._target.with_name(f".{self._target.name}.lock")
        self._lock = FileLock(self._file)

    def has_been_used(self) -> bool:
        return self._file.exists()

    @contextmanager
    def if_free(self, seconds: float = 0) -> Iterator[bool]:
        """Yield whether the lock could be taken within so many seconds; -1 is for ever."""
        with ExitStack() as held:
            try:
                self._target.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError), self._file.open("xb") as created:
                    copy_owner(self._target, created.fileno())
                held.enter_context(self._lock.acquire(seconds))
            except Timeout:
                pass
            except OSError as error:
                raise cannot_write(self._path, error) from error
            yield self._lock.is_locked

    @contextmanager
    def waiting(self, seconds: float = -1) -> Iterator[None]:
        with self.if_free() as held:
            if not held:
                logging.getLogger("forefetch").info("Waiting for another run to finish with %s.", self._path)
            with self.if_free(seconds) as held:
                if not held:
                    raise ForefetchError(f"Cannot write {self._path}: another run is still using it.")
                yield


def _outline(path: PathLike) -> Stored | None:
    """The model without its tables; None if the file is not one that this version can read."""
    if not Path(path).is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = manifest_of(archive)
            stored: Stored = manifest["model"]
            if manifest["version"] < VERSION:
                migrate(stored := with_tables(stored, archive), manifest["version"])
            return stored if manifest["version"] <= VERSION and stored["history"]["made_by"] else None
    except Exception:  # as in `load`
        return None
