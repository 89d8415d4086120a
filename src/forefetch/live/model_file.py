"""The model file of a running proxy or warmer, which someone else may replace at any time."""

import logging
from pathlib import Path

from forefetch.files import PathLike
from forefetch.predict import archive
from forefetch.predict.history import History
from forefetch.predict.model import Model
from forefetch.predict.model_file import WriteLock, load


class WatchedModel:
    """Loads and writes a model's file, and shows when another has taken its place."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.lock = Path(path), WriteLock(path)
        self._known: tuple[int, ...] | None = None  # the file that was last written, or tried for loading

    def has_news(self) -> bool:
        return self._stamp() not in (None, self._known)

    def load(self) -> Model:
        is_replaced, self._known = self._known is not None and self.has_news(), self._stamp()
        model = load(self.path)
        if is_replaced:
            logging.getLogger("forefetch").info("Switched to the new model at %s.", self.path)
        return model

    def write(self, model: Model) -> None:
        """Write a model that training has made. Hold `lock` from loading the one that it adds to."""
        archive.write(model, self.path)
        self._known = self._stamp()

    def create_if_missing(self) -> None:
        """Write an empty model, which shows that saving works."""
        if not self.path.exists():
            with self.lock.waiting():  # a first training run may be writing one
                if not self.path.exists():
                    self.write(Model(history=History(made_by="train analyze")))
                    logging.getLogger("forefetch").info(
                        "There was no model at %s; starting a new one.", self.path
                    )

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            stat = self.path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
