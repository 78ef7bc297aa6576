"""The figures of a policy search: a contact sheet of the policy, and a chart of each operation's effect, as PNG."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy
from reid.report.drawing import BLUE, ORANGE, create_figure, encode_png
from reid.runtime.seeds import make_rng

MAX_SUB_POLICY_COUNT = 8


def draw_contact_sheet(policy: Policy, images: Tensor, target: Tensor | None = None) -> bytes:
    """Return a PNG of `images` (N, 3, H, W), unchanged and under each of the highest-weighted parts of `policy`.

    The images in `target`, if given, form the last row.
    """
    rng = make_rng(0, "contact sheet")
    rows = [("Unchanged", images)]
    sub_policies_by_weight = sorted(policy.sub_policies, key=lambda sub_policy: -sub_policy.weight)
    for sub_policy in sub_policies_by_weight[:MAX_SUB_POLICY_COUNT]:
        augmenter = Augmenter(Policy((replace(sub_policy, weight=1),)))
        rows.append((str(sub_policy).replace(", ", "\n"), augmenter.apply_policy(images, rng)))
    if target is not None:
        rows.append(("Target", target))
    figure = create_figure(8.6, 1.1 * len(rows))
    for axes, (label, row_images) in zip(figure.subplots(len(rows), squeeze=False).flat, rows, strict=True):
        concatenated_images = torch.cat(tuple(row_images), 2)  # (3, H, N * W)
        axes.imshow(concatenated_images.permute(1, 2, 0).cpu().numpy())
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=8)
    return encode_png(figure)


def draw_effects_chart(effects: dict[str, dict[str, float]]) -> bytes:
    """Return a PNG with a bar chart of each measure in `effects`, which is keyed by operation name."""
    operation_names = list(effects)[::-1]  # barh draws from the bottom up

    def get_values(key: str) -> np.ndarray:
        return np.array([effects[name][key] for name in operation_names])

    panels = {
        "Loss increase, % of the\nchild model's training gain": (get_values("relative_loss_increase"), ORANGE),
        "Domain distance to\nthe target reduced, %": (1 - get_values("domain_distance"), BLUE),
        "Framing\nchanged, %": (get_values("framing"), BLUE),
        "Background\nchanged, %": (get_values("background"), BLUE),
    }
    figure = create_figure(8.6, 1.2 + 0.22 * len(operation_names))
    for axes, (label, (values, colour)) in zip(figure.subplots(1, 4, sharey=True), panels.items(), strict=True):
        axes.barh(operation_names, 100 * values, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel(label)
    return encode_png(figure)
