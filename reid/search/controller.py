"""Proposing policies with AutoAugment's controller (Cubuk et al. 2019): an LSTM trained by PPO."""

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from reid.augment.policy import Policy
from reid.losses.masking import MASKED_LOGIT
from reid.runtime.seeds import seed_torch
from reid.search.space import SearchSpace

HIDDEN_SIZE, PROBABILITY_BIN_COUNT, MAGNITUDE_BIN_COUNT = 100, 11, 10
DECISIONS_PER_SLOT = 3  # the operation, its probability and its magnitude
# The paper learns from 15,000 rewards at a rate of 0.00035. A few hundred need larger steps.
REWARDS_PER_UPDATE, EPOCHS_PER_UPDATE, LEARNING_RATE = 10, 4, 0.01
CLIP_RANGE, ENTROPY_WEIGHT = 0.2, 0.01


def compute_clipped_surrogate(log_probabilities: Tensor, old_log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Return PPO's objective (Schulman et al. 2017) for inputs (policies, decisions) and `advantages` (policies, 1)."""
    ratios = (log_probabilities - old_log_probabilities).exp()
    return torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantages).mean()


class Controller(nn.Module):
    """For each slot it samples an operation, a probability and a magnitude, each conditioned on all earlier actions."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        super().__init__()
        self.space, self.generator = space, torch.Generator().manual_seed(seed)
        action_counts = len(space.names), PROBABILITY_BIN_COUNT, MAGNITUDE_BIN_COUNT
        with seed_torch(seed, "controller"):
            self.cell = nn.LSTMCell(HIDDEN_SIZE, HIDDEN_SIZE)
            self.heads = nn.ModuleList(nn.Linear(HIDDEN_SIZE, count) for count in action_counts)
            self.embeddings = nn.ModuleList(nn.Embedding(count, HIDDEN_SIZE) for count in action_counts)
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -0.1, 0.1)
        allowed_names = map(space.get_slot_names, range(space.slot_count))
        self.excluded_mask = torch.tensor([[name not in names for name in space.names] for names in allowed_names])
        self.optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE)
        self.pending_actions: list[Tensor] = []
        self.rewards: list[float] = []

    def forward(self, actions: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return actions, log probabilities and entropies, all (policies, decisions): of `actions`, or of a sample."""
        inputs, state, columns = torch.zeros(1 if actions is None else len(actions), HIDDEN_SIZE), None, []
        for position in range(DECISIONS_PER_SLOT * self.space.slot_count):
            slot, head_index = divmod(position, DECISIONS_PER_SLOT)
            state = self.cell(inputs, state)
            logits = self.heads[head_index](state[0])
            if head_index == 0:
                logits = logits.masked_fill(self.excluded_mask[slot], MASKED_LOGIT)
            distribution = Categorical(logits=logits)
            if actions is None:
                action = distribution.probs.multinomial(1, generator=self.generator)[:, 0]
            else:
                action = actions[:, position]
            columns.append((action, distribution.log_prob(action), distribution.entropy()))
            inputs = self.embeddings[head_index](action)
        all_actions, log_probabilities, entropies = (torch.stack(values, 1) for values in zip(*columns, strict=True))
        return all_actions, log_probabilities, entropies

    @torch.no_grad()
    def ask(self) -> Policy:
        actions = self()[0]
        self.pending_actions.append(actions)
        choices = [
            (
                self.space.names[name_index],
                probability_bin / (PROBABILITY_BIN_COUNT - 1),
                magnitude_bin / (MAGNITUDE_BIN_COUNT - 1),
            )
            for name_index, probability_bin, magnitude_bin in actions.view(-1, DECISIONS_PER_SLOT).tolist()
        ]
        return self.space.build_policy(choices)

    def tell(self, cost: float) -> None:
        self.rewards.append(-cost)
        if len(self.rewards) == REWARDS_PER_UPDATE:
            self._update_parameters(torch.cat(self.pending_actions), torch.tensor(self.rewards)[:, None])
            self.pending_actions, self.rewards = [], []

    def _update_parameters(self, actions: Tensor, rewards: Tensor) -> None:
        advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-6)
        old_log_probabilities = self(actions)[1].detach()
        for _ in range(EPOCHS_PER_UPDATE):
            _, log_probabilities, entropies = self(actions)
            surrogate = compute_clipped_surrogate(log_probabilities, old_log_probabilities, advantages)
            self.optimizer.zero_grad()
            (-surrogate - ENTROPY_WEIGHT * entropies.mean()).backward()
            self.optimizer.step()
