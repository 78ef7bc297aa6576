"""A model's fingerprint. Indexes and feature files store it, so its value for an existing model must never change."""

from dataclasses import MISSING, fields

from reid.models.architecture import Architecture
from reid.models.network import Network
from reid.utils.files import compute_digest

# These are always hashed, in this order. Any other field is hashed only where it differs from its default.
VERSION_1_FIELDS = (
    *("backbone", "channels", "ibn", "last_stride", "last_dilation", "pooling", "bands", "neck", "projection"),
    *("height", "width", "mean", "std"),
)


def compute_fingerprint(network: Network) -> str:
    """Return a digest of the architecture and the state dict of `network`."""
    tensor_bytes = (tensor.cpu().numpy().tobytes() for _, tensor in sorted(network.state_dict().items()))
    return compute_digest(b"".join([_serialize_architecture(network.architecture).encode(), *tensor_bytes]))


def _serialize_architecture(architecture: Architecture) -> str:
    added_fields = sorted(
        field.name
        for field in fields(architecture)
        if field.name not in VERSION_1_FIELDS
        and getattr(architecture, field.name)
        != (field.default if field.default_factory is MISSING else field.default_factory())
    )
    values = ", ".join(f"{name}={getattr(architecture, name)!r}" for name in (*VERSION_1_FIELDS, *added_fields))
    return f"Architecture({values})"
