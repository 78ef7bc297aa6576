"""search.json: each trial's proposal and cost, and each operation's effect. A resumed search replays it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from reid.augment.policy import Policy
from reid.config.migrations import migrate_search_record
from reid.search.evaluator import OperationEffect
from reid.utils.files import make_header, read_json, validate_header, write_json

STORED_EFFECT_KEYS = ("harm", "gap", "framing", "background")  # in the order of OperationEffect's fields


@dataclass
class TrialHistory:
    costs: list[list[float]] = field(default_factory=list)  # per split and trial
    proposals: list[list[str]] = field(default_factory=list)  # per split and trial
    effects: dict[str, OperationEffect] = field(default_factory=dict)  # by operation name

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the history in `path`, or an empty one if that does not exist."""
        if not path.exists():
            return cls()
        content = read_json(path)
        validate_header(content, "search", path)
        content = migrate_search_record(content)
        effects = {
            name: OperationEffect(*(effect[key] for key in STORED_EFFECT_KEYS))
            for name, effect in content["effects"].items()
        }
        return cls(content["costs"], content["proposals"], effects)

    def allocate_splits(self, split_count: int) -> None:
        for trials in (self.costs, self.proposals):
            trials += [[] for _ in range(len(trials), split_count)]

    def set_proposal(self, split_index: int, trial_index: int, policy: Policy) -> None:
        """Record a trial's proposal. If another one was stored, drop the costs from this trial on.

        A sampler proposes other policies after its library is upgraded, and the stored costs do not belong to those.
        """
        text = "; ".join(
            ", ".join(f"{step.name} {step.probability} {step.magnitude}" for step in sub_policy.operations)
            for sub_policy in policy.sub_policies
        )
        if self.proposals[split_index][trial_index : trial_index + 1] != [text]:
            self.proposals[split_index][trial_index:] = [text]
            del self.costs[split_index][trial_index:]

    def save(self, path: Path) -> None:
        effects = {name: dict(zip(STORED_EFFECT_KEYS, effect, strict=True)) for name, effect in self.effects.items()}
        write_json(
            path, {**make_header("search"), "costs": self.costs, "proposals": self.proposals, "effects": effects}
        )
