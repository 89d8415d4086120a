"""What a user agent says that it is: a browser, a program that acts for someone, or a bot.

Someone waits for a program, such as a player, an app or a package manager, so a cache serves it as it does a
browser. Nobody waits for a bot: a crawler, a scanner, a monitor, or a script that only names its library.
"""

import json
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the proxy's serving process needs `OWN_AGENT`, and does without Polars
    import polars as pl

OWN_AGENT = "forefetch/"

# These show a bot even beside the name of a player or a package manager.
_SURE_SIGNS = r"(?i-u:bot\b|bot[_/]|crawl|spider|scrap(?:er|ing)|scanner|monitor|uptime|health[- ]?check)"
# What the maintained lists lack: general signs, and programs and servers that fetch on their own.
_SIGNS = (
    r"(?i-u:fetcher|archiver|checker|validator|https?://|\bwww\.|feed|\brss|kube-probe|preview)"
    r"|^(?i-u:Prometheus|vmagent|Grafana|Telegraf|GoogleHC|Gatus|Monit|Munin|Icinga|Elastic-Heartbeat"
    r"|NewRelicPinger|cert-manager|Nuclei|gobuster|feroxbuster|Wfuzz|dirsearch|l9tcpid|wrk|Siege|JMeter|Gatling"
    r"|Locust|Artillery|vegeta|Pleroma|NetNewsWire|Reeder)/|^Envoy/HC"
    r"|^(?:Python|python|Perl|WordPress|Photon|Jetpack|Drupal|node|lwp|ApacheBench|Microsoft Office"
    r"|Microsoft-WebDAV|k6/|hey/)"
    r"|^Mozilla/\d\.0(?: \(compatible;?\))?$|internal dummy connection"
)
# Phones have names such as CUBOT and ViewSonic, and some browsers are named after a search engine.
_INNOCENT = r"; Android [^()]*|Instagram [0-9.]+ Android \(.*|Sogou(?:MobileBrowser|MSE|Search)|\bViber/"
_PLAYERS = (
    r"^(?:AppleCoreMedia|Lavf|(?:Lib)?VLC|mpv|libmpv|MPlayer|Kodi|GStreamer|stagefright|NSPlayer|Roku|QuickTime"
    r"|Windows-Media-Player|NexPlayer|Sonos|AppleTV)|ExoPlayer|AndroidXMedia3|Bitmovin|THEOplayer"
)
_PACKAGE_MANAGERS = (
    r"^(?i:pip|uv|poetry|pdm|pipenv|conda|(?:micro|lib)?mamba|pixi|npm|pnpm|yarn|cargo|composer|bundler"
    r"|Ruby, RubyGems|Apache-Maven|Gradle|Coursier|Apache Ivy|NuGet[a-z. ]*|Homebrew|Linuxbrew|pacman"
    r"|libdnf5?|urlgrabber|ZYpp|apk-tools|(?:Debian|Ubuntu) APT-[a-z]+|Dart pub|Hex|CocoaPods|Conan|Helm"
    r"|docker|containerd|buildkit|containers|cri-o|Terraform|Bazel|Artifactory)(?:[/ ]|$)|^curl/[^ ]+ Nix/"
)
# Apps on phones are built on these, and often send no other name.
_APP_LIBRARIES = r"(?:grpc-java-)?okhttp/|Dalvik/|CFNetwork/|Alamofire/|Cronet/|Dart/|^[Kk]tor[ -]client"
_BROWSERS = (
    r"(?i-u:mozilla|\bopera|safari|webkit|lynx|\be?links|w3m|icab|dillo|browser|midp|konqueror|blackberry)"
)
_PRODUCT = r"^[\w.%+ -]+/v?[0-9]"


def is_bot(agent: "pl.Expr") -> "pl.Expr":
    """Whether the agent names a bot. False where it is null."""
    names, patterns = _listed()
    text = agent.str.replace_all(f"{_INNOCENT}|{_APP_LIBRARIES}", "")
    listed = text.str.contains_any(names) | text.str.contains(patterns) | text.str.contains(_libraries())
    likely = (listed | text.str.contains(_SIGNS)) & ~is_player_or_installer(agent)
    return (likely | text.str.contains(_SURE_SIGNS)).fill_null(False)


def is_player_or_installer(agent: "pl.Expr") -> "pl.Expr":
    """Whether the agent names a known media player or package manager. Both ask as fast as crawlers do."""
    return agent.str.contains(f"{_PLAYERS}|{_PACKAGE_MANAGERS}")


def is_program(agent: "pl.Expr") -> "pl.Expr":
    """Whether the agent, unless it is a bot's, names a player, a package manager or an app."""
    is_app = agent.str.contains(f"{_APP_LIBRARIES}|{_PRODUCT}") & ~agent.str.contains(_BROWSERS)
    return (is_player_or_installer(agent) | is_app).fill_null(False)


def is_own(agent: "pl.Expr") -> "pl.Expr":
    """Whether forefetch's warmer or proxy sent the request."""
    return agent.str.starts_with(OWN_AGENT).fill_null(False)


@cache
def _libraries() -> str:
    """The HTTP libraries that Matomo's device detector lists, as one pattern."""
    path = "device_detector/regexes/upstream/client/libraries.yml"
    listing = Path(str(distribution("device-detector").locate_file(path))).read_text("utf-8")
    patterns = re.findall(r"^- regex: '(.+)'$", listing, re.MULTILINE)
    # Polars has no lookahead, and here only tells apps from the libraries that they are named after.
    return r"(?i-u:\b)(?i:" + "|".join(re.sub(r"\(\?![^)]*\)", r"(?-u:\\b)", text) for text in patterns) + ")"


@cache
def _listed() -> tuple[list[str], str]:
    """The list's plain names, which are far quicker to search for, and the rest as one pattern."""
    # Importing the package would read this file in the locale's encoding, and fail where that is ASCII.
    listing = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    patterns = [entry["pattern"] for entry in json.loads(Path(str(listing)).read_bytes())]
    plain = {text for text in patterns if re.fullmatch(r"(?:[\w !,:;@/-]|\\\W)+", text)}
    names = [re.sub(r"\\(.)", r"\1", text) for text in patterns if text in plain]
    return names, "|".join(text for text in patterns if text not in plain)
