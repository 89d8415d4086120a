import sys

import forefetch
from forefetch.cli.flags import JsonFlag, ModelFile, command
from forefetch.cli.output import print_json, print_table
from forefetch.options import RouteListOptions

_IN_A_TERMINAL = 60


@command
def routes(model: ModelFile, /, options: RouteListOptions, *, as_json: JsonFlag = False) -> None:
    """List the site's URL patterns, and say whether links to each may be fetched early."""
    found, url = forefetch.routes(model, **vars(options)), options.urls
    if as_json:
        print_json({"routes": found.to_dicts()})
        return
    shown = found.head(_IN_A_TERMINAL) if sys.stdout.isatty() and not url else found
    rows = [
        (
            *([row["url"]] if url else []),
            row["pattern"] or "(none)",
            f"excluded: {row['reason']}" if row["reason"] else "safe",
            f"{row['urls']:,}",
            f"{row['requests']:,}",
        )
        for row in shown.to_dicts()
    ]
    texts = ("URL", "route", "verdict") if url else ("route", "verdict")
    print_table((*texts, "URLs", "requests"), rows, text_columns=len(texts))
    if not url:
        safe = found["reason"].null_count()
        print(f"{len(shown):,} of {len(found):,} routes; {safe:,} are safe.", file=sys.stderr)
