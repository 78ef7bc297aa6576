"""Proposing policies with Optuna's TPE (Bergstra et al. 2011)."""

from typing import Any

from reid.augment.policy import Policy
from reid.search.space import Choice, SearchSpace


class TreeParzenSampler:
    def __init__(self, space: SearchSpace, seed: int) -> None:
        import optuna

        self.space = space
        self.trial: Any = None
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # creating a study logs a line
        try:
            self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=False))
        finally:
            optuna.logging.set_verbosity(verbosity)

    def ask(self) -> Policy:
        self.trial = self.study.ask()
        return self.space.build_policy([self._suggest_choice(slot) for slot in range(self.space.slot_count)])

    def tell(self, cost: float) -> None:
        self.study.tell(self.trial, cost)

    def _suggest_choice(self, slot: int) -> Choice:
        name = self.trial.suggest_categorical(str(slot), self.space.get_slot_names(slot))
        # The parameters are keyed by operation, since a good magnitude for one is unrelated to that for another.
        probability = self.trial.suggest_float(f"{slot}.{name}.p", 0, 1)
        magnitude = self.trial.suggest_float(f"{slot}.{name}.m", 0, 1)
        return name, probability, magnitude
