"""The secret that turns a visitor into the `person` under which a model keeps their habits.

An unkeyed hash would not do: there are few enough addresses to try them all.
"""

import hashlib
import logging
import os
import secrets
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from forefetch.errors import ForefetchError
from forefetch.files import user_folder

KEY_VARIABLE = "FOREFETCH_VISITOR_KEY"
SHORTEST_SECRET = 16
_SIPHASH_CONSTANTS = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8")
_log = logging.getLogger("forefetch")

Words = NDArray[np.uint64]


def key_path() -> Path:
    return user_folder(platformdirs.user_config_path) / "visitor.key"


def visitor_key(create: bool = True) -> bytes | None:
    """The key from the environment, else from the user's key file, which `create` makes if it is missing."""
    if secret := os.environ.get(KEY_VARIABLE):
        return _checked(secret, KEY_VARIABLE)
    path = key_path()
    try:
        if not path.exists():
            if not create:
                return None
            _create(path)
        return _checked(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        return _temporary_key(path, error.strerror) if create else None


def key_id(key: bytes) -> str:
    """A short hash that identifies a key and does not reveal it."""
    return hashlib.blake2b(key, digest_size=8, person=b"key id").hexdigest()


def persons(visitor_keys: Words, key: bytes | None) -> Words:
    """The keyed hash of each visitor's stable key. Without a key it is 0, which matches nobody."""
    if key is None:
        return np.zeros(len(visitor_keys), np.uint64)
    hashed = siphash(np.asarray(visitor_keys, np.uint64), hashlib.blake2b(key, digest_size=16).digest())
    return np.maximum(hashed, np.uint64(1))


def siphash(words: Words, key: bytes) -> Words:
    """SipHash-2-4 of each little-endian word. Over whole arrays, as hashlib takes a call per visitor."""
    state = [np.full(len(words), word) for word in _SIPHASH_CONSTANTS ^ np.frombuffer(key * 2, "<u8")]
    for block in (words, np.uint64(8 << 56)):  # the last block holds the message's length
        state[3] ^= block
        _sip_rounds(state, 2)
        state[0] ^= block
    state[2] ^= np.uint64(0xFF)
    _sip_rounds(state, 4)
    return np.asarray(state[0] ^ state[1] ^ state[2] ^ state[3])


def _sip_rounds(state: list[Words], rounds: int) -> None:
    v0, v1, v2, v3 = state
    for _ in range(rounds):
        _mix(v0, v1, 13)
        _rotate(v0, 32)
        _mix(v2, v3, 16)
        _mix(v0, v3, 21)
        _mix(v2, v1, 17)
        _rotate(v2, 32)


def _mix(total: Words, rotated: Words, bits: int) -> None:
    total += rotated
    _rotate(rotated, bits)
    rotated ^= total


def _rotate(words: Words, bits: int) -> None:
    carried = words >> np.uint64(64 - bits)
    words <<= np.uint64(bits)
    words |= carried


def _checked(secret: str, origin: str) -> bytes:
    if len(secret.strip()) < SHORTEST_SECRET:
        raise ForefetchError(f"The visitor key in {origin} must have at least {SHORTEST_SECRET} characters.")
    return secret.strip().encode(errors="replace")


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A temporary file is readable by its owner alone. A link never replaces, so racing processes agree.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as scratch:
        print(secrets.token_hex(32), file=scratch, flush=True)
        os.fsync(scratch.fileno())
        try:
            os.link(scratch.name, path)
        except FileExistsError:
            return


@cache
def _temporary_key(path: Path, reason: str | None) -> bytes:
    _log.warning(
        "Cannot keep the visitor key in %s (%s), so later runs will not recognise visitors; set %s.",
        *(path, reason, KEY_VARIABLE),
    )
    return secrets.token_bytes(32)
