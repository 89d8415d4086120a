"""Taking the ports to listen on, and making sure that the process may hold enough sockets."""

import logging
import os
import re
import socket
import sys
from contextlib import suppress

from forefetch.errors import ForefetchError, UsageError

LOOPBACK, ADMIN_PORT = "127.0.0.1", 9180
SPARE_FILES = 64


def socket_address(text: str) -> tuple[str, int]:
    """A port alone is on loopback; port 0 is any free one."""
    found = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:]*)):)?(\d{1,5})", str(text).strip(), re.ASCII)
    if found is None or int(found[3]) > 65535:
        raise UsageError(f"{text!r} is not an address to listen on, such as 127.0.0.1:8080 or [::1]:8080.")
    return found[1] or found[2] or LOOPBACK, int(found[3])


def bound(address: str) -> socket.socket:
    """A socket that is not listening yet, so that an open port means a proxy that is ready."""
    try:
        family, kind, _, _, place = socket.getaddrinfo(*socket_address(address), type=socket.SOCK_STREAM)[0]
        result = socket.socket(family, kind)
        try:
            if os.name == "posix":
                result.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            result.bind(place)
        except OSError:
            result.close()
            raise
    except (OSError, UnicodeError) as error:
        raise ForefetchError(f"Cannot listen on {address}: {getattr(error, 'strerror', error)}.") from error
    return result


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def admin_socket(address: str | None) -> socket.socket | None:
    """The proxy's admin port. By default that is `ADMIN_PORT`, or a free port if it is taken."""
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
