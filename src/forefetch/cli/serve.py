"""`forefetch serve`."""

import forefetch
from forefetch.cli.flags import command
from forefetch.proxy.settings import ServeOptions


@command
def serve(*, origin: str, options: ServeOptions) -> None:
    """Run a caching reverse proxy that learns from its traffic, and prefetches.

    Args:
        origin: The one server behind the proxy, such as http://127.0.0.1:3000.
    """
    forefetch.serve(origin, **vars(options))
