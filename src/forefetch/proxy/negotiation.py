"""What a prefetch accepts, so that it fills the variant that the client will ask for."""

from typing import NamedTuple

from forefetch.http.messages import Line, Request

_MOST_KINDS = 10_000
_LONGEST_FIELD = 400


class Variant(NamedTuple):
    """The parts of a request that a prefetch repeats, so that it gets what that client would."""

    host: bytes
    route: tuple[Line, ...]
    encodings: bytes
    languages: bytes
    accept: bytes
    program: int  # a hash of its agent; 0 for a browser


def variant_fields(request: Request) -> tuple[bytes, tuple[Line, ...], bytes, bytes, bytes, int]:
    """Those of a `Variant`, as a plain tuple, which is quicker to make."""
    field = request.fields.get
    agent = field(b"user-agent", b"")
    return (
        request.host,
        request.route,
        field(b"accept-encoding", b"")[:_LONGEST_FIELD],
        field(b"accept-language", b"")[:_LONGEST_FIELD],
        field(b"accept", b"")[:_LONGEST_FIELD],
        0 if agent[:8] == b"Mozilla/" else hash((agent,)),
    )


class Negotiation:
    """Remembers what each program last accepted for each kind of URL.

    pip, for one, asks for an index page as compressed JSON, and for a wheel as anything uncompressed.
    """

    def __init__(self) -> None:
        self._accepted: dict[int, tuple[bytes, bytes]] = {}

    def note(self, request: Request) -> None:
        _, _, encodings, _, accept, program = variant_fields(request)
        if program:
            if len(self._accepted) > _MOST_KINDS:
                self._accepted.clear()
            self._accepted |= dict.fromkeys(_kinds(program, request.target), (accept, encodings))

    def lines(self, target: bytes, prompt: Variant) -> list[Line]:
        """For a guess that a request with this variant has led to. An empty value means no such field."""
        accept, encodings = prompt.accept if prompt.program else b"*/*", prompt.encodings
        for kind in _kinds(prompt.program, target):
            accept, encodings = self._accepted.get(kind, (accept, encodings))
        return [(b"Accept", accept), (b"Accept-Encoding", encodings), (b"Accept-Language", prompt.languages)]


def _kinds(program: int, target: bytes) -> tuple[int, int]:
    """URLs of the same depth, and more narrowly those with the same extension too."""
    path = target.partition(b"?")[0]
    depth, (_, dot, extension) = path.count(b"/"), path.rpartition(b"/")[2].rpartition(b".")
    return hash((program, depth)), hash((program, depth, dot and extension))
