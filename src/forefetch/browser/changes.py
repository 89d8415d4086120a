"""Comparing an export with the last one in its folder: what changed, and whether most rules were lost."""

from dataclasses import dataclass, field
from typing import NamedTuple

_LEAST_KEPT = 0.25
LONGEST_OUTAGE = 3 * 86400  # seconds, after which pages that have not been served are taken to have gone
_LONGEST_REFUSAL = 30 * 86400  # of traffic since the last export
_FEWEST_TO_JUDGE = {"immediate rules": 8, "routes": 1, "pages": 8}


@dataclass(frozen=True)
class Contents:
    """What an export publishes."""

    options: str = ""
    """A digest of the options and the version that it was made with."""
    rules: list[str] = field(default_factory=list)
    """Each immediate rule, as its page and its URL."""
    routes: list[str] = field(default_factory=list)
    pages: int = 0
    """The length of the list of pages, for a target that writes one."""

    keys: list[int] = field(default_factory=list)
    """The keys of the URLs that it names, and of a page of each route."""
    end: float = 0.0
    """When the traffic that it was learned from ended."""

    def sizes(self) -> dict[str, int]:
        return {"immediate rules": len(self.rules), "routes": len(self.routes), "pages": self.pages}


@dataclass(frozen=True)
class Changes:
    """Since the last export to the same folder."""

    first: bool
    files: int
    """How many files were written with a new content."""
    rules_added: int
    rules_removed: int
    routes_added: list[str]
    routes_removed: list[str]
    pages_before: int
    pages: int

    @classmethod
    def between(cls, old: Contents | None, new: Contents, files: int) -> "Changes":
        before = old or Contents()
        return cls(
            first=old is None,
            files=files,
            rules_added=len({*new.rules} - {*before.rules}),
            rules_removed=len({*before.rules} - {*new.rules}),
            routes_added=sorted({*new.routes} - {*before.routes}),
            routes_removed=sorted({*before.routes} - {*new.routes}),
            pages_before=before.pages,
            pages=new.pages,
        )

    def __str__(self) -> str:
        if self.first:
            return "This is the first export to the folder."
        if not self.files:
            return "Nothing changed since the last export."
        parts = [f"{self.files:,} file{'s' * (self.files > 1)} changed"]
        if self.rules_added or self.rules_removed:
            parts.append(f"immediate rules: {self.rules_added:,} added and {self.rules_removed:,} removed")
        for verb, routes in (("added", self.routes_added), ("removed", self.routes_removed)):
            more = f" and {len(routes) - 5:,} more" if len(routes) > 5 else ""
            parts += [f"routes {verb}: {', '.join(routes[:5])}{more}"] * bool(routes)
        parts += [f"pages: {self.pages_before:,} became {self.pages:,}"] * (self.pages != self.pages_before)
        return f"Since the last export, {'; '.join(parts)}."


class Withdrawal(NamedTuple):
    """The good reasons that an export may have to publish less than the last one."""

    private: set[int]
    """The keys of the URLs that are now known to be private, or to act."""
    measured: set[int]
    """The keys of the pages that are still fit for a rule, if rules were chosen on enough held-out clicks."""
    served: set[int] | None
    """The keys of the pages served within `LONGEST_OUTAGE`; None if the model is younger than that."""


def collapse(old: Contents | None, new: Contents, reasons: Withdrawal) -> str | None:
    """Describe the loss if an export has lost most of its rules, routes or pages unexplained; else None.

    New options and an upgrade may remove anything. So may a loss that lasts, and nothing may keep a private
    name published.
    """
    if old is None or old.options != new.options or new.end - old.end > _LONGEST_REFUSAL:
        return None
    if not reasons.private.isdisjoint(old.keys):
        return None
    if reasons.served is not None and new.end - old.end >= LONGEST_OUTAGE:
        still_served = reasons.served.intersection(old.keys)
        if len(still_served) < _LEAST_KEPT * len(old.keys):
            return None
    by_choice = 2 * len(reasons.measured.intersection(old.keys)) > len(old.keys)
    for (kind, before), after in zip(old.sizes().items(), new.sizes().values(), strict=True):
        is_measured = by_choice and kind == "immediate rules"
        if before >= _FEWEST_TO_JUDGE[kind] and after < _LEAST_KEPT * before and not is_measured:
            return f"{before:,} {kind} would become {after:,}"
    return None
