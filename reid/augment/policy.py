"""Augmentation policies and their JSON format."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from reid.augment.imported_operations import ALL_OPERATIONS, FAST_AUTOAUGMENT_PREFIX
from reid.augment.operations import OPERATIONS
from reid.utils.errors import ReidError, format_suggestion
from reid.utils.files import check_output_file, make_header, read_json, validate_header, write_json

MAX_DRAW_COUNT = 100
MAX_SUB_POLICY_COUNT, MAX_OPERATIONS_PER_SUB_POLICY = 100_000, 100
_OPERATION_NAME_BY_LOWER_CASE = {name.lower(): name for name in ALL_OPERATIONS}


def normalize_operation_name(name: object, valid_names: Collection[str] = OPERATIONS) -> str:
    """Return the entry of `valid_names` that equals `name` in any letter case. Raise ReidError if there is none."""
    if (canonical_name := _OPERATION_NAME_BY_LOWER_CASE.get(str(name).strip().lower(), "")) in valid_names:
        return canonical_name
    raise ReidError(f"There is no operation '{name}'. {format_suggestion(str(name), valid_names)}")


def check_number(value: object, description: str, max_value: float) -> None:
    """Raise ReidError unless `value` is a number in [0, `max_value`]. The message begins with `description`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= max_value:
        raise ReidError(f"{description} is {value!r}. It must be a number from 0 to {max_value:g}.")


def _check_boolean(value: object, name: str) -> None:
    """Raise ReidError unless `value`, the field `name`, is a bool."""
    if not isinstance(value, bool):
        raise ReidError(f"'{name}' is {value!r}. It must be true or false.")


@dataclass(frozen=True)
class Step:
    """One operation of a sub-policy.

    Args:
        name: An operation of docs/policies.md, in any letter case.
        probability: The probability in [0, 1] that an image gets the operation.
        magnitude: The strength of the operation, in [0, 1].
        varies: Whether each image samples its magnitude uniformly from 0 to `magnitude`.
        deviation: The standard deviation of Gaussian noise on each image's magnitude, which is then clipped to [0, 1].

    Example:
        >>> Step("blur", probability=0.5, magnitude=0.3)
        Step(name='Blur', probability=0.5, magnitude=0.3, varies=False)
    """

    name: str
    probability: float
    magnitude: float
    varies: bool = False
    deviation: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", normalize_operation_name(self.name, ALL_OPERATIONS))
        check_number(self.probability, f"The probability of {self.name}", 1)
        check_number(self.magnitude, f"The magnitude of {self.name}", 1)
        _check_boolean(self.varies, "varies")
        check_number(self.deviation, f"The deviation of {self.name}", 10)

    def __repr__(self) -> str:
        fields = _omit_zero_deviation(vars(self).items())
        return f"Step({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


def _omit_zero_deviation(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Run directories store a digest of a policy's repr, which must not change for a policy without deviations."""
    return {name: value for name, value in fields if name != "deviation" or value}


@dataclass(frozen=True)
class SubPolicy:
    """A sequence of steps that an image gets in order.

    Args:
        operations: The steps. An empty tuple is the identity transform.
        weight: The sampling weight, relative to the other sub-policies of the policy.

    Example:
        >>> print(SubPolicy((Step("Haze", 0.5, 0.6), Step("Blur", 0.8, 0.3, varies=True)), weight=2))
        Haze 0.60 (p 0.50), Blur up to 0.30 (p 0.80)
    """

    operations: tuple[Step, ...]
    weight: float = 1.0

    def __post_init__(self) -> None:
        check_number(self.weight, "A sub-policy's weight", 1e9)
        if len(self.operations) > MAX_OPERATIONS_PER_SUB_POLICY:
            raise ReidError(f"A sub-policy has more than {MAX_OPERATIONS_PER_SUB_POLICY} operations, the limit.")

    def __str__(self) -> str:
        descriptions = []
        for step in self.operations:
            magnitude_prefix = "up to " if step.varies else ""
            descriptions.append(f"{step.name} {magnitude_prefix}{step.magnitude:.2f} (p {step.probability:.2f})")
        return ", ".join(descriptions) or "Nothing"


@dataclass(frozen=True)
class Policy:
    """An immutable augmentation policy: each image samples sub-policies by weight, and gets them in order.

    Args:
        sub_policies: The sub-policies to sample from. An empty tuple is the identity transform.
        draws: The number of sub-policies that each image samples.
        repeats: Whether they are sampled with replacement.

    Example:
        >>> blur = SubPolicy((Step("Blur", 1, 0.5),), weight=3)
        >>> policy = Policy((blur, SubPolicy(())))
        >>> [(str(sub_policy), sub_policy.weight) for sub_policy in policy.sub_policies]
        [('Blur 0.50 (p 1.00)', 3), ('Nothing', 1.0)]
    """

    sub_policies: tuple[SubPolicy, ...] = ()
    draws: int = 1
    repeats: bool = True

    def __post_init__(self) -> None:
        _check_boolean(self.repeats, "repeats")
        if len(self.sub_policies) > MAX_SUB_POLICY_COUNT:
            raise ReidError(f"The policy has more than {MAX_SUB_POLICY_COUNT:,} sub-policies, the limit.")
        if self.sub_policies and not math.fsum(sub_policy.weight for sub_policy in self.sub_policies):
            raise ReidError("Every sub-policy has weight 0. At least one weight must be positive.")
        max_draws = MAX_DRAW_COUNT if self.repeats else sum(sub_policy.weight > 0 for sub_policy in self.sub_policies)
        if type(self.draws) is not int or not 1 <= self.draws <= max_draws:
            raise ReidError(f"'draws' is {self.draws!r}. For this policy it must be an integer from 1 to {max_draws}.")

    def restricted(self, names: Collection[str]) -> "Policy":
        """Return a copy that keeps only the steps whose operation is in `names`. Emptied sub-policies remain.

        Example:
            >>> policy = Policy((SubPolicy((Step("Blur", 1, 0.4), Step("Haze", 1, 0.8))),))
            >>> print(policy.restricted(["Haze"]).sub_policies[0])
            Haze 0.80 (p 1.00)
        """
        return self._scale_magnitudes(dict.fromkeys(names, 1.0), default_factor=None)

    def scaled(self, factors: float | Mapping[str, float]) -> "Policy":
        """Return a copy with the magnitudes multiplied by `factors` and clipped to 1.

        `factors` is either one number for all operations, or a number per operation name.

        Example:
            >>> policy = Policy((SubPolicy((Step("Blur", 1, 0.4), Step("Haze", 1, 0.8))),))
            >>> print(policy.scaled(2).sub_policies[0])
            Blur 0.80 (p 1.00), Haze 1.00 (p 1.00)
            >>> print(policy.scaled({"Blur": 0.5}).sub_policies[0])
            Blur 0.20 (p 1.00), Haze 0.80 (p 1.00)
        """
        if isinstance(factors, Mapping):
            return self._scale_magnitudes(factors, default_factor=1.0)
        return self._scale_magnitudes({}, default_factor=factors)

    def _scale_magnitudes(self, factors: Mapping[str, float], default_factor: float | None) -> "Policy":
        """Return a copy with each magnitude multiplied by its operation's entry in `factors`, and clipped to 1.

        An operation without an entry uses `default_factor`, or is removed if that is None.
        """
        factors = {normalize_operation_name(name, ALL_OPERATIONS): factor for name, factor in factors.items()}

        def scale_sub_policy(sub_policy: SubPolicy) -> SubPolicy:
            steps = []
            for step in sub_policy.operations:
                factor = factors.get(step.name, default_factor)
                if factor is not None:
                    steps.append(replace(step, magnitude=min(1.0, step.magnitude * factor)))
            return replace(sub_policy, operations=tuple(steps))

        return replace(self, sub_policies=tuple(map(scale_sub_policy, self.sub_policies)))

    def to_json(self) -> dict[str, Any]:
        """Return the content of the policy's JSON file, including its format header."""
        return {**make_header("policy"), **asdict(self, dict_factory=_omit_zero_deviation)}

    def save(self, path: str | Path) -> None:
        """Write the policy to `path` as JSON. Raise ReidError if `path` exists and is not a policy file.

        Example:
            >>> Policy((SubPolicy((Step("Blur", 1, 0.5),)),)).save("blur.json")
            >>> Path("blur.json").is_file()
            True
        """
        check_output_file(Path(path), "", _is_policy_file)
        write_json(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """Return the policy in the JSON file `path`, in our format or in Fast AutoAugment's. Raise ReidError otherwise.

        Example:
            >>> policy = Policy((SubPolicy((Step("Haze", 1, 0.5),)),))
            >>> policy.save("haze.json")
            >>> Policy.load("haze.json") == policy
            True
        """
        content = read_json(Path(path))
        if isinstance(content, list):
            return cls(tuple(_parse_fast_autoaugment_sub_policy(entry, path) for entry in content or [None]))
        validate_header(content, "policy", Path(path))
        try:
            sub_policies = tuple(_parse_sub_policy(fields) for fields in content.pop("sub_policies"))
            options = {key: value for key, value in content.items() if key not in make_header("policy")}
            return cls(sub_policies, **options)
        except (KeyError, TypeError) as error:
            raise ReidError(
                f"{path} must contain 'sub_policies', each with a 'weight' and 'operations', and each of those a "
                f"'name', a 'probability' and a 'magnitude' ({error})."
            ) from None
        except ReidError as error:
            raise ReidError(f"{path}: {error}") from None


def _parse_sub_policy(fields: dict[str, Any]) -> SubPolicy:
    """Return the sub-policy that the JSON object `fields` describes. Malformed `fields` raise KeyError or TypeError."""
    steps = tuple(Step(**step_fields) for step_fields in fields["operations"])
    return SubPolicy(**{**fields, "operations": steps})


def _parse_fast_autoaugment_sub_policy(entry: Any, path: str | Path) -> SubPolicy:
    """Return the sub-policy of `entry`, a list of [name, probability, level] from the file `path`."""
    try:
        steps = (Step(FAST_AUTOAUGMENT_PREFIX + name, probability, level) for name, probability, level in entry)
        return SubPolicy(tuple(steps))
    except (TypeError, ValueError):
        raise ReidError(
            f"{path} is not a policy file of reid, nor one in Fast AutoAugment's format: a list of sub-policies, "
            "each a list of [name, probability, level]."
        ) from None
    except ReidError as error:
        raise ReidError(f"{path}: {error}") from None


def _is_policy_file(path: Path) -> bool:
    """Return whether `path` is a JSON file with a valid policy header."""
    try:
        validate_header(read_json(path), "policy", path)
    except ReidError:
        return False
    return True
