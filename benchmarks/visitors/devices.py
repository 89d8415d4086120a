"""The visitors' browsers, and the cookies that they carry."""

from dataclasses import dataclass
from typing import Any

from tests.support import chromium_options

# Names that real visitors carry, and at the end two made-up ones, which no list can have.
THIRD_PARTIES = {
    "_ga": "GA1.1.1804289383.1767225600",
    "_fbp": "fb.1.1767225600000.846930886",
    "__eoi": "ID=5c1f0a:T=1767225600:RT=1767225600:S=AA-Afj",
    "FCNEC": "%5B%5B%22AKsRol%22%5D%5D",
    "sbjs_session": "pgs%3D1",
    "AWSALB": "q0Zr3kT1mXw9",
    "_abck": "7B1E~-1~YAAQ",
    "__stripe_mid": "0b6f1c1e-52aa",
    "_ttp": "01JGZ4",
    "cmplz_marketing": "allow",
    "kwz_vid": "a81f3c",
    "chatbubble_session": "9d2e77b0",
}

_ENGINE = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0"
# With these on, a new profile costs three times the processor time. The flag replaces Playwright's own.
_LEAN = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,RenderDocument,PaintHolding,Translate,"
    "OptimizationHints,HttpsUpgrades,MediaRouter,LensOverlay,DestroyProfileOnBrowserClose"
)
# Chromium has these on only on Android. Without enact_candidates, the moderate one fetches nothing.
_VIEWPORT_TRIGGERS = (
    "--enable-features=PreloadingModerateViewportHeuristics:enact_candidates/true,"
    "PreloadingEagerViewportHeuristics,"
    "NavigationPredictorNewViewportFeatures,NavigationPredictor:random_anchor_sampling_period/1"
)


@dataclass(frozen=True)
class Device:
    name: str
    agent: str
    width: int
    height: int
    touch: bool

    def launch_options(self) -> dict[str, Any]:
        """The agent is the whole browser's, since a prefetch does not come from the page."""
        flags = [_LEAN, "--disable-gpu", f"--user-agent={self.agent}"]
        return chromium_options(
            *flags, *[_VIEWPORT_TRIGGERS] * self.touch, names="MAP *.localhost 127.0.0.1, "
        )

    def context_options(self) -> dict[str, Any]:
        viewport = {"width": self.width, "height": self.height}
        return {
            "user_agent": self.agent,
            "viewport": viewport,
            "is_mobile": self.touch,
            "has_touch": self.touch,
        }


POINTER = Device(
    "pointer", f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_ENGINE} Safari/537.36", 1280, 720, False
)
TOUCH = Device("touch", f"Mozilla/5.0 (Linux; Android 10; K) {_ENGINE} Mobile Safari/537.36", 412, 780, True)
DEVICES = (POINTER, TOUCH)


def jar(url: str, cookies: dict[str, str]) -> list[dict[str, str]]:
    """Cookies as Playwright takes them."""
    return [{"name": name, "value": value, "url": f"{url}/"} for name, value in cookies.items()]
