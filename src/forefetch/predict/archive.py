"""The layout of a model file: a zip archive of a JSON manifest and Parquet tables. Nothing in it is run."""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import polars as pl

from forefetch.files import PathLike, replacing

T = TypeVar("T")
Stored = dict[str, Any]
"""A dataclass as it is stored: its fields by name, each a table, a JSON value or another such dict."""

FORMAT, VERSION = "forefetch model", 3
_MANIFEST = "manifest.json"


def write(model: Any, path: PathLike) -> None:
    """Store a dataclass, field by field."""
    with replacing(path, private=True) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        manifest = {"format": FORMAT, "version": VERSION, "model": _store(model, "model", archive)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def manifest_of(archive: zipfile.ZipFile) -> Stored:
    """The `version`, and the `model` with only a row count in the place of each table."""
    manifest: Stored = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError(manifest["format"])
    return manifest


def with_tables(stored: Any, archive: zipfile.ZipFile, name: str = "model") -> Any:
    """The manifest's `model`, with its tables read."""
    if not isinstance(stored, dict):
        return stored
    if stored.keys() == {"rows"}:
        return pl.read_parquet(archive.read(f"{name}.parquet"))  # zipfile checks the CRC
    return {part: with_tables(value, archive, f"{name}/{part}") for part, value in stored.items()}


def build(kind: type[T], stored: Stored) -> T:
    """Make the dataclass again. A field that is not stored takes its default."""
    kinds = get_type_hints(kind)
    return kind(**{part: _restore(kinds[part], value) for part, value in stored.items()})


def _store(value: Any, name: str, archive: zipfile.ZipFile) -> Any:
    """Put the tables in the archive, and return the rest as JSON."""
    if is_dataclass(value):
        return {
            part.name: _store(getattr(value, part.name), f"{name}/{part.name}", archive)
            for part in fields(value)
        }
    if not isinstance(value, pl.DataFrame):
        return value
    table = io.BytesIO()
    value.write_parquet(table, compression_level=1, statistics=False)
    archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), table.getbuffer())
    return {"rows": value.height}


def _restore(kind: Any, stored: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        return build(kind, stored)
    return tuple(stored) if isinstance(stored, list) else stored
