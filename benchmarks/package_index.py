"""A package index in PyPI's and npm's layouts, with real dependency graphs and tiny generated files.

The graphs in graphs/ have names, versions and requirements alone, and name their sources.
"""

import base64
import gzip
import hashlib
import io
import json
import re
import tarfile
import zipfile
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from tests.proxy.rig import Call

_GRAPHS = Path(__file__).parent / "graphs"
_SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"
_ABBREVIATED = "application/vnd.npm.install-v1+json"
_FRESH = {"Cache-Control": "max-age=600"}
_BINARY = "application/octet-stream"


class Index:
    """Both registries at one address: pip's below /simple/ and /packages/, and npm's at the root."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}
        self._projects: dict[str, dict] = {}
        self._releases: dict[str, dict[str, dict]] = defaultdict(dict)
        for name, version, requirements in _graph("pypi"):
            self._add_wheel(name, version, requirements)
        for name, version, requirements in _graph("npm"):
            self._add_tarball({"name": name, "version": version, **requirements})

    def answer(self, call: Call) -> tuple[bytes, dict[str, str]] | None:
        path, accept = unquote(call.target), call.headers.get("Accept", "")
        if path in self._files:
            return self._files[path], _FRESH | {"Content-Type": _BINARY}
        if file := self._projects.get(path):
            body, kind = _project_page(path.split("/")[2], file, _SIMPLE_JSON in accept)
        elif releases := self._releases.get(path[1:]):
            body = _packument(path[1:], releases, f"http://{call.headers['Host']}")
            kind = _ABBREVIATED if _ABBREVIATED in accept else "application/json"
        else:
            return None
        return body.encode(), _FRESH | {"Content-Type": kind, "Vary": "Accept"}

    def _add_wheel(self, name: str, version: str, requirements: list[str]) -> None:
        stem = f"{name.replace('-', '_')}-{version}"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata = "\n".join([*lines, *(f"Requires-Dist: {one}" for one in requirements), ""]).encode()
        about = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for part, content in {"METADATA": metadata, "WHEEL": about, "RECORD": ""}.items():
                archive.writestr(zipfile.ZipInfo(f"{stem}.dist-info/{part}"), content)
        wheel, filename = packed.getvalue(), f"{stem}-py3-none-any.whl"
        digest = hashlib.blake2b(wheel, digest_size=32).hexdigest()
        url = f"/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{filename}"
        self._files |= {url: wheel, f"{url}.metadata": metadata}
        self._projects[f"/simple/{name}/"] = {
            "filename": filename,
            "url": url,
            "hashes": {"sha256": hashlib.sha256(wheel).hexdigest()},
            "core-metadata": {"sha256": hashlib.sha256(metadata).hexdigest()},
        }

    def _add_tarball(self, package: dict) -> None:
        name, version, text = package["name"], package["version"], json.dumps(package).encode()
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            (entry := tarfile.TarInfo("package/package.json")).size = len(text)
            archive.addfile(entry, io.BytesIO(text))
        url = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self._files[url] = gzip.compress(packed.getvalue(), mtime=0)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(self._files[url]).digest()).decode()
        self._releases[name][version] = package | {"dist": {"tarball": url, "integrity": integrity}}


def _graph(registry: str) -> list[list]:
    return json.loads((_GRAPHS / f"{registry}.json").read_bytes())["packages"]


def _project_page(name: str, file: dict, as_json: bool) -> tuple[str, str]:
    """The two forms of PEP 691."""
    if as_json:
        return json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": [file]}), _SIMPLE_JSON
    link = f'href="{file["url"]}#sha256={file["hashes"]["sha256"]}"'
    metadata = f'data-core-metadata="sha256={file["core-metadata"]["sha256"]}"'
    return (
        f"<!DOCTYPE html><html><body><a {link} {metadata}>{file['filename']}</a></body></html>",
        "text/html",
    )


def _packument(name: str, releases: dict[str, dict], site: str) -> str:
    latest = max(releases, key=lambda version: [int(part) for part in re.findall(r"\d+", version)])
    text = json.dumps({"name": name, "dist-tags": {"latest": latest}, "versions": releases})
    return text.replace('"tarball": "', f'"tarball": "{site}')
