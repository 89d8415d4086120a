"""Everything that can be set about the proxy, checked before anything starts."""

import ipaddress
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from forefetch.cache.settings import PolicySettings
from forefetch.calls import PYTHON_ONLY, Flag
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.options import (
    Against,
    CookieOption,
    PublicOption,
    RuleOptions,
    SafetyOption,
    SafetyRules,
    SignInOption,
    control_share,
)
from forefetch.service.ports import socket_address
from forefetch.units import byte_size, is_percentage, seconds

_LIMIT = Flag(heading="Limits")


@dataclass(frozen=True, kw_only=True)
class ProxyOptions(PublicOption, SignInOption, CookieOption):
    """Sizes are bytes or text such as "64MB"; durations are seconds or text such as "5m"."""

    listen: str = "127.0.0.1:8080"
    """The address and port for clients."""
    model: PathLike | None = None
    """A model file to start from if it exists, and to save to."""
    cache_size: str | float = "256MB"
    """Memory for stored responses."""
    policy: str = "forefetch"
    """Any policy that simulate knows."""
    admin: str | None = None
    """The address for status, health, metrics and purge, or off. By default 127.0.0.1:9180, if free."""
    access_log: PathLike | None = None
    """A file to append to, or - for standard output."""
    trusted_proxies: Annotated[Sequence[str], Flag("trusted_proxy")] = ()
    """An address or network whose X-Forwarded fields are believed."""
    origin_host: str | None = None
    """The Host to send to the origin, in place of the client's."""
    default_ttl: str | float = "0s"
    """The lifetime of a response that states none, as 1m."""
    reload_after: str | float | None = None
    """Let a client's reload revalidate what was fetched at least this long ago. By default it cannot."""
    stale_if_error: str | float = "0s"
    """How long an expired response may stand in for a failure, where it does not say so itself."""
    speculation_rules: bool = False
    """Point HTML pages to the browser rules that export would write for the model."""
    control: str | float = "0"
    """The share of visitors, such as 10%, who form a control group for measure to compare the others with."""
    against: Against = "nothing"
    """What the control group gets: no rules, or the plain rule that fetches any safe link on hover."""
    save_every: str | float = "10m"
    """How often the model is saved. With 0 it is only read."""
    keep_bots: bool = False
    """Learn from crawlers and scripts too."""
    max_object: Annotated[str | float, _LIMIT] = "32MB"
    """The largest body to store."""
    max_urls: Annotated[int, _LIMIT] = 50_000
    """The most URLs that the model follows."""
    max_visitors: Annotated[int, _LIMIT] = 10_000
    """The most visitors that the model follows at once."""
    max_connections: Annotated[int, _LIMIT] = 4096
    """The most clients at once."""
    prefetch_connections: Annotated[int, _LIMIT] = 64
    """No prefetch starts while this many requests are waiting for the origin, or fewer if they slow it."""
    origin_timeout: Annotated[str | float, _LIMIT] = "30s"
    """How long the origin may be silent."""
    client_timeout: Annotated[str | float, _LIMIT] = "60s"
    """How long a client may idle or stall."""
    shutdown_timeout: Annotated[str | float, _LIMIT] = "10s"
    """How long requests get to finish after SIGTERM."""


@dataclass(frozen=True, kw_only=True)
class ServeOptions(ProxyOptions, SafetyOption):
    settings: PolicySettings | None = None
    """The policy's `PolicySettings`."""
    stop: Annotated[threading.Event | None, PYTHON_ONLY] = None
    """Setting it shuts the proxy down."""
    clock: Annotated[Callable[[], float], PYTHON_ONLY] = time.time
    """Gives the time of day, for replays and tests."""


@dataclass(frozen=True)
class ProxySettings(ProxyOptions):
    """The checked options, in a form that can be sent to the learner's process."""

    origin: str
    policy_settings: PolicySettings = field(default_factory=PolicySettings)
    safety: SafetyRules = field(default_factory=SafetyRules)

    def __post_init__(self) -> None:
        self.origin_url()
        self.trusted_networks()
        self.rule_options()
        socket_address(self.listen)
        if self.admin not in (None, "off"):
            socket_address(self.admin)
        if is_percentage(self.cache_size):
            raise UsageError("A live cache needs its size in bytes, such as 256MB.")
        for duration in (self.save_every, self.stale_if_error, self.shutdown_timeout, self.default_ttl):
            seconds(duration)
        seconds(self.reload_after or 0)
        counts = ("max_urls", "max_visitors", "prefetch_connections", "max_connections")
        amounts = {name: getattr(self, name) for name in counts}
        amounts |= {name: byte_size(getattr(self, name)) for name in ("cache_size", "max_object")}
        amounts |= {name: seconds(getattr(self, name)) for name in ("origin_timeout", "client_timeout")}
        for name, amount in amounts.items():
            if amount <= 0:
                raise UsageError(f"The value of {name.replace('_', '-')} must be above 0.")
        if self.origin_host is not None and not re.fullmatch(r"[\w.:\[\]-]+", self.origin_host, re.ASCII):
            raise UsageError(f"{self.origin_host!r} is not a host name, such as www.example.com.")
        if self.model and self.access_log and Path(self.model).resolve() == Path(self.access_log).resolve():
            raise UsageError(f"{self.access_log} is the model; choose another --access-log.")
        if self.rule_options().control and not self.speculation_rules:
            raise UsageError(
                "--control keeps some visitors without browser rules, so it needs --speculation-rules."
            )
        if self.speculation_rules and not (self.model and Path(self.model).exists()):
            raise UsageError("Speculation rules need a model trained on a log; run `forefetch train` first.")

    def rule_options(self) -> RuleOptions:
        return RuleOptions(
            control=control_share(self.control),
            against=self.against,
            public=self.public,
            signed_in_cookies=self.signed_in_cookies,
            anonymous_cookies=self.anonymous_cookies,
        )

    def saves_model(self) -> bool:
        return self.model is not None and seconds(self.save_every) > 0

    def origin_url(self) -> SplitResult:
        try:
            url = urlsplit(self.origin if "://" in self.origin else f"http://{self.origin}")
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch(r"[\w.:\[\]-]+", url.netloc, re.ASCII):
            raise UsageError("The origin must be a URL with no user name, such as http://127.0.0.1:3000.")
        if url.path not in ("", "/") or url.query or url.fragment:
            raise UsageError(f"Paths go to the origin unchanged, so give it as {url.scheme}://{url.netloc}.")
        return url

    def trusted_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        given = [self.trusted_proxies] if isinstance(self.trusted_proxies, str) else self.trusted_proxies
        try:
            return [
                ipaddress.ip_network(n.strip(), strict=False) for names in given for n in names.split(",")
            ]
        except ValueError as error:
            raise UsageError(
                f"A trusted proxy is an address or a network such as 10.0.0.0/8: {error}."
            ) from None
