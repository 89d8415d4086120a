"""Taking ports, and making sure that the process may hold as many sockets as it will need."""

import logging
import socket
import sys
from contextlib import suppress

from forefetch.service.ports import LOOPBACK, bound

ADMIN_PORT = 9180
SPARE_FILES = 64


def admin_socket(address: str | None) -> socket.socket | None:
    """The admin port's socket. By default that is `ADMIN_PORT`, or a free port if it is taken."""
    if address is not None:
        return None if address == "off" else bound(address)
    try:
        return socket.create_server((LOOPBACK, ADMIN_PORT))
    except OSError:
        return bound(f"{LOOPBACK}:0")


def affordable_connections(wanted: int) -> int:
    """Raise the limit on open files to one for each client and one for its request to the origin."""
    if sys.platform == "win32":
        return wanted
    import resource

    needed = 2 * wanted + SPARE_FILES
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (needed if limit == resource.RLIM_INFINITY else limit for limit in limits)
    if soft < needed:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard), limits[1]))
            soft = min(needed, hard)
    affordable = max(1, min(wanted, (soft - SPARE_FILES) // 2))
    if affordable < wanted:
        logging.getLogger("forefetch").warning(
            "The limit on open files allows only %d connections.", affordable
        )
    return affordable
