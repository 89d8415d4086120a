"""Detecting the format of log lines, also under the prefixes that syslog and container runtimes add."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from forefetch.logs.formats.base import Format
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.frames import LINE, mend, sample

BLANK = LINE.str.contains(r'^[\s,;|"\x1a]*$')
COMMENT = LINE.str.contains(r"^(?:[#%]|sep=.$)")

_SAMPLE_LINES = 100
# A specific format is listed first, and wins even if a general one also reads its few odd lines.
_NEARLY_ALL = 0.9
_MOSTLY_EXPLAINED = 0.6  # punctuation and unused fields are the rest of a common line
_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9:]+)"
_COLOUR = r"(?:\x1b\[[0-9;]*m)?"
_TAG = r"(?:[^ :]+|[0-9a-f:]+)? ?[^ :\[\"]+(?:\[[0-9]+\])?: "
_PREFIXES = (
    rf"(?:<[0-9]+>)?(?:[A-Z][a-z]{{2}} +[0-9]+ [0-9:.]{{8,}}|{_TIME}) {_TAG}",  # syslog, journalctl
    rf"<[0-9]+>1 {_TIME}(?: [^ ]+){{4}} (?:-|(?:\[[^\]]*\])+) ",  # RFC 5424
    rf"{_TIME} std(?:out|err) [FP] ",  # Kubernetes' files
    # Compose, kubectl --prefix and grep, with or without --timestamps
    rf"(?:{_COLOUR}[A-Za-z0-9_.@-]+ +\| ?{_COLOUR} ?|\[pod/[^\]]+\] |[^ ]*[._]log[0-9.gz-]*:)(?:{_TIME} )?",
    rf"{_TIME} ",
)
# What stands before a line, and is taken for its first fields by a format that merely fits.
_NOT_A_NAME = (
    r"^(?:[0-9]{4}(?:-[0-9]{2}){2}|(?:[0-9]{2}:){2}[0-9]{2}(?:[.,][0-9]+)?$|std(?:out|err)$|<[0-9]+>)"
)
_MESSAGE_KEYS = ("log", "message", "MESSAGE", "textPayload")


class Layout(NamedTuple):
    format: Format
    wrapped: bool  # whether each line has a prefix such as syslog's


class _Trial(NamedTuple):
    layout: Layout
    lines: int  # that it reads
    explained: float  # the share of their text that is in its fields


def detect(lines: pl.DataFrame, formats: Sequence[Format], options: ReadOptions) -> Layout | None:
    """The first layout that reads nearly as many of the lines as any, and explains nearly as much of them."""
    lines = sample(lines.filter(~BLANK), _SAMPLE_LINES)
    possible = lines.filter(~COMMENT).height
    trials = []
    for trial in _trials(lines, formats, options) if lines.height else ():
        trials.append(trial)
        if trial.lines >= _NEARLY_ALL * possible > 0 and trial.explained >= _MOSTLY_EXPLAINED:
            break
    most = max((trial.lines for trial in trials), default=0)
    fitting = [trial for trial in trials if trial.lines >= _NEARLY_ALL * most > 0]
    enough = min(_NEARLY_ALL * max((trial.explained for trial in fitting), default=0), _MOSTLY_EXPLAINED)
    return next((trial.layout for trial in fitting if trial.explained >= enough), None)


def _trials(lines: pl.DataFrame, formats: Sequence[Format], options: ReadOptions) -> Iterator[_Trial]:
    bare = unwrapped(lines)
    ways = [(False, lines)] if bare.equals(lines) else [(True, bare), (False, lines)]
    present = set(lines["line"].str.join().item()) | set(bare["line"].str.join().item())
    for format in (format for format in formats if present.issuperset(format.marks)):
        # In a table, what looks like a prefix is the first column.
        for wrapped, text in ways if format.mixes else ways[-1:]:
            fields = format.reader(options)(text)
            if fields.height and (len(formats) == 1 or _is_plausible(fields)):
                explained = 1.0 if format.names_fields else _explained(fields, text, lines)
                yield _Trial(Layout(format, wrapped), fields["number"].n_unique(), explained)


def _explained(fields: pl.DataFrame, text: pl.DataFrame, lines: pl.DataFrame) -> float:
    """The share of the lines' text that is in the fields, or in a prefix that was cut off to leave `text`."""
    telling = pl.col(pl.String).exclude("user")  # any words would pass for a user's name
    in_fields = fields.select(pl.sum_horizontal(telling.str.len_bytes()).sum()).item()
    bare, whole = (
        x.join(fields, on="number", how="semi")["line"].str.len_bytes().sum() for x in (text, lines)
    )
    return min(float((in_fields + whole - bare) / whole), 1.0)


def unwrapped(lines: pl.DataFrame) -> pl.DataFrame:
    """The lines without the prefix or JSON record that syslog or a container runtime wrapped them in."""
    message = pl.coalesce(LINE.str.json_path_match(f"$.{key}") for key in _MESSAGE_KEYS)
    is_record = LINE.str.starts_with("{") & LINE.str.contains_any([f'"{key}"' for key in _MESSAGE_KEYS])
    lines = mend(lines, is_record, line=pl.coalesce(message.str.strip_chars_end("\r\n"), LINE))
    return lines.with_columns(LINE.str.replace(f"^(?:{'|'.join(_PREFIXES)})", ""))


def _is_plausible(fields: pl.DataFrame) -> bool:
    """Whether most clients and hosts could be such, and are not timestamps or the like."""
    names = [name for name in ("client", "host", "forwarded_for") if name in fields]
    return all(2 * fields[name].str.contains(_NOT_A_NAME).sum() <= fields.height for name in names)
