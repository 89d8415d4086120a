"""Sentences on what an estimate of browser rules has measured, and on what it assumes."""

import polars as pl

from forefetch.browser.rules import hovering
from forefetch.browser.rules.calibration import Basis, Calibration
from forefetch.browser.rules.hovering import POINTER, TOUCH
from forefetch.mining.page_views import Timing

_ON = {"pointer": "With a pointer", "touch": "By touch"}
_NO_SCRIPT = (
    "The log shows prefetches, but too few pages report their use, so nothing is measured; add the script "
    "/forefetch/beacon.js to every page."
)


def measured(calibration: Calibration) -> tuple[str, ...]:
    """For each device with any measured figure, which tiers have one, and from how many prefetches."""
    sentences = []
    for device in calibration.devices:
        tiers = [one for one in calibration.basis if one.device == device.name and one.cost == "measured"]
        if tiers:
            sentences.append(
                f"{_ON[device.name]}, these tiers are measured: {', '.join(map(_in_words, tiers))}."
            )
    return tuple(sentences)


def _in_words(basis: Basis) -> str:
    limit = "" if basis.saving == "measured" else "; its saving is assumed"
    return f"{basis.tier} ({basis.used:,} of {basis.fetched:,} prefetches used{limit})"


def assumed(
    calibration: Calibration, views: pl.DataFrame, asked: float | None, followers: float | None
) -> tuple[str, ...]:
    """What is still assumed for the held-out `views`.

    `asked` is the live site's median page time, and `followers` the share of clicks in browsers that follow
    the rules, where those are known.
    """
    is_click = pl.col("timing") != Timing.NO_CLICK
    logged, phones = views.select(pl.col("seconds").median(), pl.col("phone").filter(is_click).mean()).row(0)
    pages = f"The log has no page times, so a page is taken to need {_ms(hovering.UNLOGGED_PAGE_SECONDS)}"
    if logged is not None:
        pages = f"Page times are the log's (median {_ms(logged)})"
    elif asked:
        pages = f"Page times are the live site's (median {_ms(asked)})"
    pointer, touch = (_round_trip(device.round_trip) for device in calibration.devices)
    network = pointer if pointer == touch else f"{pointer} with a pointer, and {touch} by touch"
    sentences = (
        f"{pages}, and the network {network}.",
        _on_pointers(calibration),
        f"Phones make {phones or 0:.0%} of the clicks. {_on_phones(calibration)}",
        "The log names no browsers, or is older than Speculation Rules, so "
        f"{hovering.UNLOGGED_FOLLOWERS:.0%} of browsers are taken to follow them."
        if followers is None
        else f"Browsers that follow the rules make {followers:.0%} of the clicks; the others gain nothing.",
        _NO_SCRIPT * calibration.lacks_script,
    )
    return tuple(filter(None, sentences))


def who_fetches_early(signed_in: float | None, told: bool, seen: float | None) -> str:
    """Given the share of views by visitors who are `signed_in`, and that of clicks `seen` to fetch early."""
    if seen is not None:
        return (
            f"At the log's end, {1 - seen:.0%} of prefetched clicks were by visitors who got only the press."
        )
    if not told:
        return (
            "Nothing shows who is signed in, and nearly every visitor has some unknown cookie, so all are "
            "counted as fetching a link only as it is pressed."
        )
    if signed_in is None:
        return "The log has everyone signed in, which is taken to be at a proxy and not on the site."
    return (
        f"Signed-in visitors, who fetch a link only as it is pressed, make {signed_in:.0%} of the page views."
    )


def _on_pointers(calibration: Calibration) -> str:
    moderate, eager = (_basis(calibration, "pointer", tier) for tier in ("moderate", "eager"))
    hovers = (
        f"As published, a pointer rests on a link for a median of {_ms(hovering.HOVER_SECONDS)} before the "
        f"click; the interval allows {hovering.QUICK_HOVER_SECONDS * 1000:.0f} to "
        f"{_ms(hovering.SLOW_HOVER_SECONDS)}."
    )
    skims = {
        ("assumed", "assumed"): f"It is taken to pass over {hovering.SKIMS} other links for each click, and "
        f"to hold {POINTER.moderate.waste:.1f} of them for 200 ms.",
        ("assumed", "measured"): f"For each click, a pointer is taken to hold {POINTER.moderate.waste:.1f} "
        "other links for 200 ms.",
        ("measured", "assumed"): "For each click, a pointer is taken to pass over "
        f"{calibration.devices[0].eager.waste:.1f} other links.",
    }.get((moderate.cost, eager.cost), "")
    return f"{hovers * ('measured' not in (moderate.saving, eager.saving))} {skims}".strip()


def _on_phones(calibration: Calibration) -> str:
    eager = f"to fetch {calibration.devices[1].eager.waste:.0f} links in view for each tap."
    if _basis(calibration, TOUCH.name, "moderate").saving == "measured":
        return f"An eager rule is taken {eager}"
    return (
        f"A hover rule is taken to save them little more than the {_ms(hovering.PRESS_SECONDS)} of a press, "
        f"and an eager one {eager}"
    )


def _basis(calibration: Calibration, device: str, tier: str) -> Basis:
    return next(one for one in calibration.basis if (one.device, one.tier) == (device, tier))


def _round_trip(seconds: float) -> str:
    return f"{'a measured ' * (seconds != hovering.ROUND_TRIP_SECONDS)}{_ms(seconds)} more"


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"
