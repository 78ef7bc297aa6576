"""Predefined policies (the manual's "ready policies"), which need no search."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from reid.augment.imported_operations import TIMM_PREFIX
from reid.augment.policy import Policy, Step, SubPolicy
from reid.utils.errors import ReidError

RAND_AUGMENT_OPERATIONS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "AutoContrast", "Equalize"),
)
MAX_RAND_AUGMENT_LEVEL, MAX_AUTO_AUGMENT_LEVEL = 30, 9
MAX_TIMM_LEVEL = 10
TIMM_POLICY_NAME = re.compile(r"rand(-(m(10|\d)|n\d{1,3}|(p|mstd)\d+(\.\d+)?|inc[01]|tweights))*")


def auto_augment(data_set: str = "imagenet") -> Policy:
    """Return the AutoAugment policy (Cubuk et al. 2019) for `data_set`, as torchvision defines it.

    `data_set` is "imagenet", "cifar10" or "svhn".

    Example:
        >>> policy = auto_augment("imagenet")
        >>> len(policy.sub_policies)
        25
        >>> print(policy.sub_policies[0])
        Posterize 0.89 (p 0.40), Rotate 1.00 (p 0.60)
    """
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    sub_policies = []
    for published_steps in AutoAugment(AutoAugmentPolicy(data_set)).policies:
        # The level is None for an operation that has no magnitude.
        steps = (
            Step(name, probability, (level or 0) / MAX_AUTO_AUGMENT_LEVEL)
            for name, probability, level in published_steps
        )
        sub_policies.append(SubPolicy(tuple(steps)))
    return Policy(tuple(sub_policies))


def rand_augment(n: int = 2, m: int = 9) -> Policy:
    """Return the RandAugment policy (Cubuk et al. 2020): `n` operations per image, at level `m` from 0 to 30.

    The operations are sampled with replacement from 14, one of which is the identity.

    Example:
        >>> policy = rand_augment(n=3, m=15)
        >>> policy.draws, len(policy.sub_policies)
        (3, 14)
        >>> print(policy.sub_policies[1])
        ShearX 0.50 (p 1.00)
    """
    if not 0 <= m <= MAX_RAND_AUGMENT_LEVEL:
        raise ReidError(f"RandAugment's level m must be from 0 to {MAX_RAND_AUGMENT_LEVEL}; got m={m}.")
    return _make_uniform_choice_policy(m / MAX_RAND_AUGMENT_LEVEL, draws=n, varies=False)


def import_timm_policy(name: str) -> Policy:
    """Return the RandAugment policy that timm builds from a `name` such as `rand-m9-mstd0.5`."""
    if not TIMM_POLICY_NAME.fullmatch(name):
        raise ReidError(
            f"The policy {name} is not supported. After `rand`, timm's options may be m (0 to {MAX_TIMM_LEVEL}), n, p, "
            "mstd, inc and tweights, as in rand-m9-mstd0.5-inc1."
        )
    from timm.data.auto_augment import rand_augment_transform

    transform = rand_augment_transform(name)
    is_weighted = transform.choice_weights is not None
    weights = transform.choice_weights if is_weighted else [1] * len(transform.ops)
    sub_policies = []
    for operation, weight in zip(transform.ops, weights, strict=True):
        varies = math.isinf(operation.magnitude_std)  # timm's notation for a uniform level
        deviation = 0.0 if varies else operation.magnitude_std / MAX_TIMM_LEVEL
        step = Step(
            TIMM_PREFIX + operation.name, operation.prob, operation.magnitude / MAX_TIMM_LEVEL, varies, deviation
        )
        sub_policies.append(SubPolicy((step,), float(weight)))
    return Policy(tuple(sub_policies), draws=transform.num_layers, repeats=not is_weighted)


def make_trivial_augment_policy() -> Policy:
    """Return TrivialAugment (Müller and Hutter 2021): one of RandAugment's operations, at a random magnitude."""
    return _make_uniform_choice_policy(1, draws=1, varies=True)


def _make_uniform_choice_policy(magnitude: float, draws: int, varies: bool) -> Policy:
    """Return a policy that samples `draws` times, uniformly, from the identity and RAND_AUGMENT_OPERATIONS."""
    sub_policies = (SubPolicy((Step(name, 1, magnitude, varies),)) for name in RAND_AUGMENT_OPERATIONS)
    identity = SubPolicy(())
    return Policy((identity, *sub_policies), draws)


def some_of(n: int, steps: Sequence[Step]) -> Policy:
    """Return a policy that applies `n` of `steps` to each image, sampled without replacement and in random order.

    Example:
        >>> policy = some_of(2, [Step("Blur", 1, 0.5), Step("Haze", 1, 0.5), Step("JPEG", 1, 0.8)])
        >>> len(policy.sub_policies), policy.draws, policy.repeats
        (3, 2, False)
    """
    return Policy(tuple(SubPolicy((step,)) for step in steps), draws=n, repeats=False)


def make_colour_policy() -> Policy:
    """Return the policy `colour`: brightness, contrast, colour cast and blur, each with probability 0.5.

    Brightness and contrast change by up to 60%, and each channel's gain by up to 15%.
    """
    steps = (
        Step("Brightness", 0.5, 2 / 3, varies=True),
        Step("Contrast", 0.5, 2 / 3, varies=True),
        Step("ColorCast", 0.5, 0.5),
        Step("Blur", 0.5, 0.75, varies=True),
    )
    return Policy((SubPolicy(steps),))


POLICY_FACTORIES: dict[str, Callable[[], Policy]] = {
    "none": Policy,
    "colour": make_colour_policy,
    **{f"autoaugment-{name}": partial(auto_augment, name) for name in ("imagenet", "cifar10", "svhn")},
    "randaugment": rand_augment,
    "trivialaugment": make_trivial_augment_policy,
}


def read_policy(policy: Policy | str | Path | None) -> Policy:
    """Return the Policy that `policy` specifies.

    `policy` is a Policy, the path of a policy file, a predefined name such as `colour`, `randaugment-2-9` or
    `rand-m9-mstd0.5`, or None for the empty policy. An existing file takes precedence over a name.
    """
    if policy is None or isinstance(policy, Policy):
        return policy or Policy()
    if Path(policy).is_file():
        return Policy.load(policy)
    name = str(policy).lower()
    if match := re.fullmatch(r"randaugment-(\d+)-(\d+)", name):
        return rand_augment(n=int(match[1]), m=int(match[2]))
    if name.startswith("rand-"):
        return import_timm_policy(name)
    if name not in POLICY_FACTORIES:
        raise ReidError(f"There is no policy file {policy}. The ready policies are {', '.join(POLICY_FACTORIES)}.")
    return POLICY_FACTORIES[name]()
