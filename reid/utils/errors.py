"""The exceptions that users are meant to see, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

from reid.utils.text import escape_control_characters

MAX_VALUE_LENGTH, MAX_EXCEPTION_LENGTH = 60, 300


class ReidError(Exception):
    """A problem the user can fix. The message gives the cause and the fix.

    Each argument is one line of the message. Control characters within a line are escaped.
    """

    def __str__(self) -> str:
        return "\n".join(escape_control_characters(str(line)) for line in self.args)


class WriteError(ReidError):
    """An output or a temporary file could not be written."""


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a question that proposes the entry of `valid_names` most similar to `name`."""
    return f"Did you mean '{get_close_matches(name, list(valid_names), n=1, cutoff=0)[0]}'?"


def format_truncated_list(items: Iterable[object], max_count: int = 10) -> str:
    """Join the first `max_count` items with commas, and count the rest."""
    names = [str(item) for item in items]
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")


def format_value(value: object) -> str:
    """Return `repr(value)`, truncated to MAX_VALUE_LENGTH characters."""
    text = repr(value)
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."


def format_exception(error: Exception) -> str:
    """Return the message of a library's `error` on one line, truncated to MAX_EXCEPTION_LENGTH characters."""
    return " ".join(str(error).split())[:MAX_EXCEPTION_LENGTH].rstrip(".") or type(error).__name__
