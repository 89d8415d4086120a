"""The proxy and its peers, each as one worker with a given cache size and no access log."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import FOREFETCH
from tests import servers
from tests.proxy.rig import Running, family, memory_of, proxy_process


def ours(
    origin_url: str, cache_bytes: int, *options: object, **keywords: Any
) -> AbstractContextManager[Running]:
    """In a session of its own like the peers, since Linux shares out processor time by session."""
    options = ("--cache-size", cache_bytes, "--trusted-proxy", "127.0.0.1", *options)
    return proxy_process(origin_url, *options, start_new_session=True, **keywords)


@contextmanager
def warmer(model: Path, cache: servers.Server, *options: str) -> Iterator[None]:
    """`warm --follow` on a cache's log."""
    command = [*FOREFETCH, "warm", model, "--site", cache.url, "--follow", cache.log, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any("Following" in line for line in process.stderr):
                raise RuntimeError("The warmer did not start.")
            yield
            if process.poll() is not None:
                raise RuntimeError(f"The warmer stopped:\n{process.stderr.read()}")
        finally:
            process.terminate()


@contextmanager
def nginx(origin_port: int, cache_bytes: int, tuning: str = "") -> Iterator[servers.Server]:
    """Its cache manager is told to enforce the size as often as it can."""
    http = f"""
        proxy_cache_path cache keys_zone=all:32m max_size={cache_bytes} inactive=1d use_temp_path=off
            manager_sleep=1ms manager_files=10000;
        upstream origin {{ server 127.0.0.1:{origin_port}; keepalive 64; }}
        keepalive_requests 100000000; {tuning}"""
    site = """location / {
        proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_cache all; proxy_cache_lock on; add_header X-Cache $upstream_cache_status;
    }"""
    with servers.nginx(site, http=http, log_format=None) as server:
        yield server


def varnish(origin_port: int, cache_bytes: int) -> AbstractContextManager[servers.Server]:
    """Varnish refuses less than 1 MiB. It fails to store what is larger than its cache, so that is passed.

    It would pass every request with a cookie too, so analytics cookies are removed, as operators do.
    """
    vcl = f"""
        import std;
        sub vcl_recv {{ unset req.http.Cookie; }}
        sub vcl_backend_response {{
            if (std.integer(beresp.http.Content-Length, 0) > {cache_bytes // 2}) {{ return (pass(1d)); }}
        }}
        sub vcl_deliver {{ if (obj.hits > 0) {{ set resp.http.X-Cache = "HIT"; }} }}"""
    storage, options = str(max(cache_bytes, 1 << 20)), ["-p", "nuke_limit=10000", "-p", "thread_pool_min=100"]
    return servers.varnish(origin_port, vcl=vcl, log=False, storage=storage, options=options)


def squid(origin_port: int, cache_bytes: int) -> AbstractContextManager[servers.Server]:
    return servers.squid(f"cache_mem {cache_bytes // 1024} KB", origin_port=origin_port, log_format=None)


def pin(pid: int, core: int) -> None:
    for member in family(pid):
        for thread in Path(f"/proc/{member}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {core})


@contextmanager
def suspended(leader: int) -> Iterator[None]:
    """Stop a process that leads a session, and its children, for the length of the block."""
    os.killpg(leader, signal.SIGSTOP)
    try:
        yield
    finally:
        os.killpg(leader, signal.SIGCONT)


def megabytes(pid: int, field: str = "Pss") -> float:
    return memory_of(pid, field) / 1e6


@contextmanager
def watching_memory(pid: int, field: str) -> Iterator[list[float]]:
    """A list that grows by a reading of `megabytes` five times a second."""
    readings, over = [megabytes(pid, field)], threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            readings.append(megabytes(pid, field))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield readings
    finally:
        over.set()
        thread.join()
