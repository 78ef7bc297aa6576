"""The assessment of an adaptation, from the match margins of held-out images and from label-free diagnostics."""

from typing import Literal, NotRequired, TypedDict

from reid.evaluation.diagnostics import Diagnostics
from reid.evaluation.held_out import MIN_GROUP_COUNT
from reid.evaluation.margins import MarginChange

MIN_RETAINED_DIMENSION_FRACTION = 0.4
MIN_EFFECTIVE_DIMENSIONS = 2
MAX_CROSS_CAMERA_DECREASE = 0.03
MIN_VIEW_AGREEMENT = 0.2

Outcome = Literal["improved", "unclear", "worse"]

MARGIN_CONCLUSIONS: dict[Outcome, str] = {
    "improved": "matches became clearer, by more than chance would explain",
    "unclear": "the change could be chance, or points both ways",
    "worse": "matches became less clear, by more than chance would explain",
}
NO_EVIDENCE_SENTENCE = (
    f"No images were held out, so there is no evidence. That needs about {MIN_GROUP_COUNT} tracks or sightings of "
    "people, and adapt.held_out above 0."
)


class Verdict(TypedDict):
    """The outcome of an adaptation, the sentences that explain it, and the measures that it is based on."""

    outcome: Outcome
    reasons: list[str]
    flags: list[str]  # any of collapse, follows_camera and unsteady
    before: Diagnostics
    after: Diagnostics
    margins: NotRequired[dict[str, MarginChange]]  # by scale; empty if no images were held out


def assess_adaptation(before: Diagnostics, after: Diagnostics, margins: dict[str, MarginChange]) -> Verdict:
    """Return the verdict on a model whose diagnostics changed from `before` to `after`, and whose `margins` are given.

    Training optimises what the diagnostics measure, so they can rule out an improvement but never show one.
    """
    descriptions = {
        "collapse": _describe_collapse(before, after),
        "follows_camera": _describe_camera_bias(before, after),
        "unsteady": _describe_low_view_agreement(after),
    }
    reason_by_flag = {flag: description for flag, description in descriptions.items() if description}
    outcome, reasons = _assess_margins(margins) if margins else ("unclear", [NO_EVIDENCE_SENTENCE])
    if "collapse" in reason_by_flag and outcome != "improved":
        outcome = "worse"
    elif "unsteady" in reason_by_flag and outcome == "improved":
        outcome = "unclear"
    reasons += reason_by_flag.values()
    if after["cross_camera"] is None:
        reasons.append("Without camera names, neighbourhoods that follow the camera cannot be seen.")
    flags = list(reason_by_flag)
    return Verdict(outcome=outcome, reasons=reasons, flags=flags, before=before, after=after, margins=margins)


def _assess_margins(margins: dict[str, MarginChange]) -> tuple[Outcome, list[str]]:
    """Return the outcome that the intervals of `margins` support, and the sentences that explain it."""
    has_gain = any(margin["interval"][0] > 0 for margin in margins.values())
    has_loss = any(margin["interval"][1] < 0 for margin in margins.values())
    outcome: Outcome = "unclear" if has_gain == has_loss else "improved" if has_gain else "worse"
    group_count = next(iter(margins.values()))["groups"]
    changes = " and ".join(
        "from {:.2f} to {:.2f} ({}; 90%: {:+.2f} to {:+.2f})".format(
            margin["before"], margin["after"], scale, *margin["interval"]
        )
        for scale, margin in margins.items()
    )
    return outcome, [
        f"On {group_count} sightings that training never saw, {MARGIN_CONCLUSIONS[outcome]}.",
        f"The best match's lead over strangers went {changes}.",
    ]


def _describe_collapse(before: Diagnostics, after: Diagnostics) -> str:
    """Return the reason for the flag `collapse`, or "" if `after` has enough effective dimensions."""
    if after["dimensions"] >= max(MIN_EFFECTIVE_DIMENSIONS, MIN_RETAINED_DIMENSION_FRACTION * before["dimensions"]):
        return ""
    return (
        f"The features have collapsed: they vary in {after['dimensions']:.0f} directions, down from "
        f"{before['dimensions']:.0f}. Try a lower adapt.rate."
    )


def _describe_camera_bias(before: Diagnostics, after: Diagnostics) -> str:
    """Return the reason for the flag `follows_camera`, or "" if the cross-camera neighbours did not decrease."""
    old_fraction, new_fraction = before["cross_camera"], after["cross_camera"]
    if old_fraction is None or new_fraction is None or new_fraction > old_fraction - MAX_CROSS_CAMERA_DECREASE:
        return ""
    return "Neighbourhoods follow the camera more than before."


def _describe_low_view_agreement(diagnostics: Diagnostics) -> str:
    """Return the reason for the flag `unsteady`, or "" if the view agreement in `diagnostics` is high enough."""
    if diagnostics["view_agreement"] < MIN_VIEW_AGREEMENT:
        return "The features are mostly noise: few neighbours survive a small change of light or focus."
    return ""
