"""The /status, /health and /metrics endpoints of a service."""

import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import fields
from ipaddress import ip_address
from typing import Any, NamedTuple, get_args

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Reader = Callable[[], Mapping[str, Any]]


class Metrics(NamedTuple):
    """The keys of a status that Prometheus gets, each with its help text."""

    prefix: str
    label: str  # for the counters whose value is a dict
    counters: dict[str, str]
    gauges: dict[str, str]


def meanings(counters: type) -> dict[str, str]:
    """The text with which each field of a dataclass is annotated."""
    return {field.name: get_args(field.type)[1] for field in fields(counters)}


def monitoring_app(read: Reader, metrics: Metrics, health_keys: tuple[str, ...]) -> web.Application:
    """`read` gives the status. It is called only when someone asks, so the work itself pays nothing."""

    async def status(request: web.Request) -> web.Response:
        return web.json_response(read())

    async def health(request: web.Request) -> web.Response:
        status = read()
        return web.json_response({"status": "ok"} | {key: status[key] for key in health_keys})

    registry = CollectorRegistry()
    registry.register(_StatusCollector(read, metrics))
    ProcessCollector(registry=registry)
    app = web.Application(middlewares=[_refuse_rebound_names])
    app.router.add_get("/status", status)
    app.router.add_get("/health", health)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    return app


@asynccontextmanager
async def serving(app: web.Application, bound: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, keepalive_timeout=60, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, bound).start()
        yield
    finally:
        await runner.cleanup()


class _StatusCollector(Collector):
    def __init__(self, read: Reader, metrics: Metrics) -> None:
        self._read, self._metrics = read, metrics

    def collect(self) -> Iterator[Metric]:
        status, (prefix, label, counters, gauges) = self._read(), self._metrics
        for name, meaning in counters.items():
            if isinstance(status[name], dict):
                family = CounterMetricFamily(prefix + name, meaning, labels=[label])
                for value, count in status[name].items():
                    family.add_metric([value], count)
                yield family
            else:
                yield CounterMetricFamily(prefix + name, meaning, status[name])
        for name, meaning in gauges.items():
            yield GaugeMetricFamily(prefix + name, meaning, status[name])


@web.middleware
async def _refuse_rebound_names(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web page can point its own name at loopback, and would then read this port as its own site."""
    host = (
        request.host.rpartition(":")[0] if request.host.rstrip("0123456789").endswith(":") else request.host
    )
    on_loopback = is_loopback(request.get_extra_info("sockname", ("",))[0])
    if on_loopback and host.lower() != "localhost" and not is_loopback(host.strip("[]")):
        raise web.HTTPForbidden(text="Call the admin port localhost or 127.0.0.1.\n")
    return await handler(request)


def is_loopback(address: str | None) -> bool:
    try:
        return ip_address(address or "").is_loopback
    except ValueError:
        return False
