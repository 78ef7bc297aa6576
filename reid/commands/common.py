"""Helpers that several commands share."""

from reid.utils.errors import ReidError
from reid.utils.files import StrPath


def check_feature_source(
    model: StrPath | None, data: StrPath | None, features: StrPath | None, pattern: str | None, layout: str | None
) -> None:
    """Raise an error unless either `model` and `data` are given, or `features` without `pattern` and `layout`."""
    uses_model = model and data and not features
    uses_features = features and not model and not data
    if not (uses_model or uses_features):
        raise ReidError("Give either a model and data (--model FILE --data DATA), or features (--features FILE.npz).")
    if features and (pattern or layout):
        raise ReidError("--layout and --pattern have no effect on --features, which holds its own labels.")
