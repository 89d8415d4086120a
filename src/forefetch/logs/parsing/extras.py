"""Fields after the end of a known format, recognised by their labels or by their look."""

import polars as pl

from forefetch.logs.parsing.field_names import role_of

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TOKEN = rf'(?:[A-Za-z_.-]+[=:])?{_QUOTED}|[^ \t,]+(?:, ?[^ \t,"]+)*'
_ADDRESS = (
    r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){3,7}|[0-9a-f]*::[0-9a-f]+)"
)
_LOOKS = {
    "duration": r"[0-9]+\.[0-9]{3,6}|[0-9.]+ms",
    "forwarded_for": rf"(?:unknown, ?)*{_ADDRESS}(?:, ?(?:{_ADDRESS}|unknown))*",
    "cache_status": r"(?i:hit|miss|pass|bypass|expired|stale|updating|revalidated)|(?:TCP|NONE)_[A-Z_:]+",
    "content_type": r"(?:text|image|application|font|audio|video)/[a-z0-9.+-]+(?:; ?[a-zA-Z]+=.*)?",
    "purpose": r"(?:prefetch|prerender|preview)(?:;.*)?",
    "referrer": r"(?:https?|android-app)://.*",
    "agent": r"[A-Za-z][A-Za-z0-9 ._-]*/v?[0-9].*",
    "host": r"(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}(?::[0-9]+)?",
}
_UNTAGGED = ' speculation_tags="-"'  # ends most lines of our own format, and is quicker to cut than to read
_NOT_AGENTS = r"^(?:HTTP|TLS)/"
_LABELS = {"type": "content_type", "ct": "content_type", "cs": "cache_status", "ua": None}
_LABELLED_ROLES = {*_LOOKS, "duration_ms", "duration_us", "tags"}


def with_extras(fields: pl.DataFrame) -> pl.DataFrame:
    """Replace the column `extras` by a column for each role that it holds and the format lacks."""
    extras = fields["extras"]
    fields = fields.drop("extras")
    if extras.null_count() == len(extras):
        return fields
    extras = extras.str.strip_suffix(_UNTAGGED)
    tokens = extras.str.extract_all(_TOKEN).to_frame("token").with_row_index("row").explode("token")
    meanings = _meanings(tokens.select(pl.col("token").drop_nulls().unique()))
    meanings = meanings.filter(~pl.col("role").is_in(fields.columns))
    found = tokens.join(meanings, on="token", maintain_order="left")
    for (role,), values in found.partition_by("role", as_dict=True).items():
        best = values.sort("guessed", maintain_order=True).unique("row", keep="first").sort("row")
        empty = pl.repeat(None, fields.height, dtype=pl.String, eager=True)
        fields = fields.with_columns(empty.scatter(best["row"], best["value"]).alias(role))
    return fields


def _meanings(tokens: pl.DataFrame) -> pl.DataFrame:
    """The role and value of each distinct token that has any."""
    token, label, value = pl.col("token"), pl.col("label"), pl.col("value")
    tokens = tokens.with_columns(label=token.str.extract(r'^([A-Za-z_.-]+)(?:=|:")'))
    text = token.str.slice((label.str.len_chars() + 1).fill_null(0))
    text = text.str.strip_prefix('"').str.strip_suffix('"')
    tokens = tokens.with_columns(value=text.str.replace_many(['\\"', "\\x22"], ['"', '"']))
    roles = {name: _LABELS.get(name, role_of(name)) for name in tokens["label"].drop_nulls().unique()}
    roles = {name: role for name, role in roles.items() if role in _LABELLED_ROLES}
    by_label = label.replace_strict(roles, default=None, return_dtype=pl.String)
    by_look = pl.coalesce(
        pl.when(value.str.contains(f"^(?:{look})$") & ~value.str.contains(_NOT_AGENTS)).then(pl.lit(role))
        for role, look in _LOOKS.items()
    )
    role = pl.when(label.is_null()).then(by_look).otherwise(by_label)
    return tokens.select(token, value, role=role, guessed=label.is_null()).drop_nulls("role")
