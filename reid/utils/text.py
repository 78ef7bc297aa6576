"""Formatting of user-supplied text, with escaping for terminals and Markdown."""

import re
from collections.abc import Iterable, Mapping

# C0 and C1 controls, line separators, bidirectional overrides, and the surrogates of file names that are not UTF-8.
CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]~]")
HTML_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"})


def escape_control_characters(text: str) -> str:
    r"""Replace each control character by its Python escape sequence, such as `\n` or `\x1b`."""
    return CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    """Return `text` in a form that renders literally inside one cell of a Markdown table."""
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text)).translate(HTML_ENTITIES)


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Return, for example, `1 image` or `3 images`."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def format_counts(count_by_description: Mapping[str, int]) -> str:
    """Return, for example, `3 tiny, 1 repeated`."""
    return ", ".join(f"{count} {description}" for description, count in count_by_description.items())


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sort by length and then alphabetically, so that camera 10 follows camera 9."""
    return sorted(names, key=lambda name: (len(name), name))
