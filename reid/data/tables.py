"""CSV output with escaping against formula injection in spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable

# A cell also begins after a semicolon or a tab, if the spreadsheet's locale splits on those. The lookahead skips
# existing apostrophes, so that escaping and unescaping are exact inverses. Plain numbers are not escaped.
_FORMULA_LOOKAHEAD = r"""(?=['" ]*(?!-?\d+(?:\.\d+)?$)[=+\-@])"""
FORMULA_START = re.compile(rf"(^|[;,|\t\r\n]){_FORMULA_LOOKAHEAD}")
ESCAPED_FORMULA_START = re.compile(rf"(^|[;,|\t\r\n])'{_FORMULA_LOOKAHEAD}")


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text, with formulas escaped in the string cells."""
    stream = io.StringIO()
    escaped_rows = ((escape_formula(cell) if isinstance(cell, str) else cell for cell in row) for row in rows)
    csv.writer(stream, lineterminator="\n").writerows(escaped_rows)
    return stream.getvalue()


def escape_formula(text: str) -> str:
    """Return `text` with an apostrophe before each substring that a spreadsheet could evaluate as a formula."""
    return FORMULA_START.sub(r"\1'", text)


def unescape_formula(text: str) -> str:
    """Return `text` without the apostrophes that `escape_formula` inserts."""
    return ESCAPED_FORMULA_START.sub(r"\1", text) if "'" in text else text
