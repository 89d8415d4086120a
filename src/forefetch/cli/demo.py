"""`forefetch demo`."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from forefetch.cli.analyze import print_summary
from forefetch.cli.flags import JsonFlag
from forefetch.cli.output import print_json
from forefetch.report.figures import printable

if TYPE_CHECKING:
    from forefetch.sample.server import Addresses, DemoServer


def demo(
    *,
    out: Path = Path("forefetch-demo"),
    serve: bool = False,
    listen: str = "127.0.0.1:0",
    json: JsonFlag = False,
) -> None:
    """Generate the logs of an imaginary shop, and analyse them.

    Parameters
    ----------
    out
        The folder for the generated logs, report.html and model.ff.
    serve
        Then serve the shop with and without prefetching, and as an experiment, until Ctrl-C.
    listen
        Where --serve offers the shop with its rules; port 0 is any free one.
    """
    from forefetch.sample import run

    server = _server(listen) if serve else None
    analysis = run.demo(out)
    if json:
        print_json(analysis.to_dict())
    else:
        print(printable(f"This site and its log are generated: {out / run.LOG_NAME}"))
        print_summary(analysis)
    if server:
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            server.run(analysis, _announce)


def _server(listen: str) -> "DemoServer":
    from forefetch.sample.server import DemoServer

    return DemoServer(listen)


def _announce(addresses: "Addresses") -> None:
    for line in (
        "",
        "Follow the first links in Chrome or Edge; each page shows its wait. Ctrl-C stops.",
        f"  with forefetch's rules:     {addresses.prefetching}",
        f"  without prefetching:        {addresses.plain}",
        f"  the report:                 {addresses.report}",
        f"  with the plain hover rule:  {addresses.hover_rule}",
        f"  the experiment:             {addresses.experiment}",
    ):
        logging.getLogger("forefetch").info("%s", line)
