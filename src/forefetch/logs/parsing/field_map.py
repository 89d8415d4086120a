"""Which of a log's named fields is the time, the URL and so on: by name, by vendor and by example."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from forefetch.logs.dialects.base import Dialect
from forefetch.logs.dialects.registry import DIALECTS
from forefetch.logs.parsing import field_names
from forefetch.logs.parsing.field_names import ROUTE_TEMPLATE, TARGET_ROLES, Roles, find_roles, lacking, plain
from forefetch.logs.parsing.frames import NUMBER

EXAMPLE_ROWS = 20

Examples = Mapping[str, Sequence[str]]  # a few values of each field, by its dotted name

# Values that show a field's role, whatever it is called.
_LOOKS = {
    "method": re.compile("(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT)$"),
    "agent": re.compile(r"Mozilla/\d"),
}
_ADDRESS = re.compile(r"[0-9.]+$|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*$")


class FieldMap:
    """`chosen` maps roles to the fields that the user named for them."""

    def __init__(self, examples: Examples, chosen: Mapping[str, str]) -> None:
        examples = {name: [x for x in values if x not in ("", "-")] for name, values in examples.items()}
        self.dialect = next((one for one in DIALECTS if _speaks(examples, one)), None)
        self.roles = _roles(examples, chosen, self.dialect or Dialect("", ""))
        self.usable = not lacking(self.roles, chosen)

    @property
    def names(self) -> list[str]:
        """The fields that have a role."""
        return list(dict.fromkeys(name for names in self.roles.values() for name in names))

    def select(self, rows: pl.DataFrame, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """`number` and a column for each role, given an expression for each of `names`."""
        return rows.select(NUMBER, *field_names.role_columns(self.roles, columns))

    def refined(self, fields: pl.DataFrame) -> pl.DataFrame:
        """The selected fields as the vendor means them."""
        return self.dialect.refine(fields) if self.dialect and self.dialect.refine else fields


def _roles(examples: Examples, chosen: Mapping[str, str], dialect: Dialect) -> Roles:
    declared = {role: _named(examples, names.split()) for role, names in dialect.fields.items()}
    declared = {role: names for role, names in declared.items() if names and role not in chosen}
    taken = {*_named(examples, dialect.unused), *(name for names in declared.values() for name in names)}
    taken -= {*_named(examples, chosen.values())}
    free = [name for name in examples if name not in taken]
    roles = find_roles(free, chosen, has_client=bool({"client", "forwarded_for"} & declared.keys()))
    roles = _without_templates(roles | declared, examples, chosen)
    if "client" not in roles and "host" not in chosen:  # as in LTSV, beside a forwarded-for field
        addresses = [name for name in roles.get("host", []) if _all_match(_ADDRESS, examples[name])]
        roles |= {"client": addresses, "host": [x for x in roles.get("host", []) if x not in addresses]}
    spare = [name for name in free if not any(name in names for names in roles.values())]
    for role, look in _LOOKS.items():
        if role not in roles and not (role == "method" and "request" in roles):
            roles[role] = [name for name in spare if _most_match(look, examples[name])][:1]
    return {role: names for role, names in roles.items() if names}


def _without_templates(roles: Roles, examples: Examples, chosen: Mapping[str, str]) -> Roles:
    """Leave out fields that hold routes such as /users/:id, if another holds the URL."""
    targets = [name for role in TARGET_ROLES & roles.keys() for name in roles[role]]
    routes = {name for name in targets if any(re.search(ROUTE_TEMPLATE, x) for x in examples[name])}
    if TARGET_ROLES & chosen.keys() or not any(examples[name] for name in targets if name not in routes):
        return roles
    return {role: [name for name in names if name not in routes] for role, names in roles.items()}


def _all_match(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return bool(values) and all(map(pattern.match, values))


def _most_match(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.match(value)) for value in values) > len(values)


def _speaks(examples: Examples, dialect: Dialect) -> bool:
    def has(wanted: str) -> bool:
        """`wanted` is a name, or a name and a pattern for one of its values, as name=pattern."""
        name, _, pattern = wanted.partition("=")
        found = _named(examples, [name])
        return any(not pattern or any(re.search(pattern, x) for x in examples[one]) for one in found)

    return any(all(map(has, signature.split())) for signature in dialect.signatures or [dialect.marker])


def _named(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """For each wanted name, the least deeply nested field that ends with it."""
    depths = _endings(tuple(names))
    return [depths[key] for key in map(plain, wanted) if key in depths]


@lru_cache(maxsize=16)
def _endings(names: tuple[str, ...]) -> dict[str, str]:
    endings: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name.count(".")):
        parts = name.split(".")
        for depth in range(len(parts)):
            endings.setdefault(plain("".join(parts[depth:])), name)
    return endings
