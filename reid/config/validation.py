"""Translation of pydantic's errors into messages that name the setting."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from reid.utils.errors import ReidError, format_value

REQUIREMENT_BY_ERROR_TYPE = {
    "bool_type": "must be true or false",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "finite_number": "must be a finite number",
    "string_type": "must be text",
    "dict_type": "must be a mapping, as in {{width: 8}}",
    "tuple_type": "must be a list",
    "greater_than": "must be above {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "literal_error": "must be one of {expected}",
    "string_too_long": "must have at most {max_length} characters",
    "too_long": "must have at most {max_length} entries",
}


def validate_section[Section: BaseModel](section_type: type[Section], values: object, subject: str) -> Section:
    """Return `values` as a `section_type`, or raise an error that begins with `subject` and the dotted key."""
    try:
        return section_type.model_validate(values)
    except ValidationError as error:
        raise ReidError(_describe_error(error.errors()[0], subject)) from None


def _describe_error(details: Mapping[str, Any], subject: str) -> str:
    error_type, key = details["type"], ".".join(part for part in details["loc"] if isinstance(part, str))
    if error_type == "value_error":
        return str(details["ctx"]["error"])
    if error_type in ("missing", "extra_forbidden"):
        return f"{subject} {key} is {'missing' if error_type == 'missing' else 'unknown'}."
    requirement = REQUIREMENT_BY_ERROR_TYPE.get(error_type, "must be valid").format(**details.get("ctx", {}))
    return f"{subject} {key} {requirement}, not {format_value(details['input'])}."
