"""Parsing of the `time` column: seconds, ISO 8601, and the formats in which spreadsheets save both.

A column is parsed as a whole, since its other values decide what `02/01/2026` or `1,250` means.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from reid.utils.errors import format_value

MAX_SECONDS = 1e11  # the year 5138; a larger number is in milliseconds or finer units
NUMBER = re.compile(r"[+-]?\d[\d.,' ]*|[+-]?[.,]\d+")
SCIENTIFIC_NUMBER = re.compile(r"\d(?:[.,](?P<fraction>\d+))?[eE](?P<exponent>[+-]\d\d?)")
# A spreadsheet stores a date as days since 1900. These are the years 2009 to 2050.
MIN_DATE_SERIAL, MAX_DATE_SERIAL, MAX_DATE_SERIAL_SPAN = 40_000, 55_000, 366
TICKS_PER_SECOND = 3000  # a multiple of 1,000 and of the usual frame rates
NUMBER_FORMATS = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
COMPACT_DATE_TIME = re.compile(r"(?P<date>(?:19|20)\d{6})[T_ -]?(?P<time>\d{6}(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)")
DATE_TIME = re.compile(
    r"(?:(?P<date>.+?)(?:(?<=\d)T|[ _,]+))??"
    r"(?P<hour>\d{1,2})(?P<separator>[:-]|\.(?=\d\d\.\d\d(?!\d)))(?P<minute>[0-5]\d)"
    r"(?:(?P=separator)(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
EXPECTED_FORMATS_MESSAGE = "Write seconds, such as 12.5, or ISO 8601, such as 2026-01-31T09:30:05."


class TimeFormatError(ValueError):
    """The time `text` cannot be parsed. `reason` is a predicate that completes the message."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(f"the time {format_value(text)} {reason}. {EXPECTED_FORMATS_MESSAGE}")
        self.text = text


def parse_times(texts: Sequence[str], *, may_use_decimal_comma: bool = False) -> np.ndarray:
    """Return `texts` as seconds (N,), with NaN for blanks. A date without a time zone is read as UTC.

    `may_use_decimal_comma` marks a file from a locale in which `1.250` can mean 1250. Raise TimeFormatError if a text
    is invalid or ambiguous.
    """
    distinct_texts = [text for text in dict.fromkeys(texts) if text]
    numbers = [text for text in distinct_texts if _is_number(text)]
    if 0 < len(numbers) < len(distinct_texts):
        other_text = next(text for text in distinct_texts if not _is_number(text))
        raise TimeFormatError(other_text, f"is not a number of seconds, as {format_value(numbers[0])} is")
    seconds = _parse_numbers(numbers, may_use_decimal_comma) if numbers else _parse_date_times(distinct_texts)
    return np.array([seconds.get(text, np.nan) for text in texts], dtype=np.float64)


def _is_number(text: str) -> bool:
    """Return whether `text` is a number of seconds. Raise TimeFormatError if its precision is coarser than a second."""
    if match := SCIENTIFIC_NUMBER.fullmatch(text):
        if int(match["exponent"]) > len(match["fraction"] or ""):
            raise TimeFormatError(text, "is not precise to the second, so a spreadsheet may have rounded it")
        return True
    has_number_format = NUMBER.fullmatch(text) and any(
        number_format.fullmatch(text) for number_format in NUMBER_FORMATS.values()
    )
    return bool(has_number_format) and not COMPACT_DATE_TIME.fullmatch(text)


def _parse_numbers(texts: list[str], may_use_decimal_comma: bool) -> dict[str, float]:
    """Return the seconds by text, using the one decimal mark that is consistent with all `texts`."""
    seconds_by_decimal_mark = {}
    for decimal_mark, number_format in NUMBER_FORMATS.items():
        mantissas = (text.lower().partition("e")[0] for text in texts)
        if all(map(number_format.fullmatch, mantissas)):
            # Delete the thousands separators, and replace the decimal mark with a point.
            translation_table = str.maketrans({**dict.fromkeys(".,' "), decimal_mark: "."})
            seconds_by_decimal_mark[decimal_mark] = {text: float(text.translate(translation_table)) for text in texts}
    if not seconds_by_decimal_mark:
        raise TimeFormatError(next(text for text in texts if "," in text), "has another decimal mark than other rows")
    seconds, *alternatives = seconds_by_decimal_mark.values()
    for text in texts:
        if alternatives and alternatives[0][text] != seconds[text] and ("," in text or may_use_decimal_comma):
            raise TimeFormatError(text, f"is ambiguous: it may be {seconds[text]:g} or {alternatives[0][text]:g}")
        if abs(seconds[text]) > MAX_SECONDS:
            raise TimeFormatError(text, "is too large for seconds, and may be in milliseconds")
    _check_not_date_serials(seconds)
    return seconds


def _check_not_date_serials(seconds: dict[str, float]) -> None:
    """Raise TimeFormatError if the values of `seconds` are probably a spreadsheet's date serials.

    Date serials are in a narrow range, and their fractional parts are multiples of neither milliseconds nor frames.
    """
    min_value, max_value = min(seconds.values()), max(seconds.values())
    if MIN_DATE_SERIAL <= min_value <= max_value <= min(MAX_DATE_SERIAL, min_value + MAX_DATE_SERIAL_SPAN):
        for text, value in seconds.items():
            if abs(value * TICKS_PER_SECOND - round(value * TICKS_PER_SECOND)) > 0.01:
                raise TimeFormatError(
                    text, "looks like a spreadsheet's date in days; if it is seconds, round it to 0.001"
                )


def _parse_date_times(texts: list[str]) -> dict[str, float]:
    """Return the seconds by text: Unix time if `texts` have dates, and otherwise the time since midnight."""
    parts_by_text = {text: _split_date_time(text) for text in texts}
    # Both mappings are built in reverse order, so that each key keeps its first text for error messages.
    first_text_by_format = {
        (bool(date), has_zone): text for text, (date, _, has_zone) in reversed(parts_by_text.items())
    }
    if len(first_text_by_format) > 1:
        first_text, second_text, *_ = first_text_by_format.values()
        raise TimeFormatError(
            first_text, f"and {format_value(second_text)} do not both have a date, or both a time zone"
        )
    first_text_by_date = {date: text for text, (date, _, _) in reversed(parts_by_text.items()) if date}
    midnights = _parse_dates(first_text_by_date)
    return {text: midnights.get(date, 0) + time_of_day for text, (date, time_of_day, _) in parts_by_text.items()}


def _split_date_time(text: str) -> tuple[str, float, bool]:
    """Return the date part of `text`, the seconds since midnight UTC of that date, and whether it has a time zone."""
    compact_match = COMPACT_DATE_TIME.fullmatch(text)
    has_iso_separators = text[4:5] == "-" and text[13:14] in (":", "")  # as in 2026-01-31 or 2026-01-31T09:30
    with suppress(ValueError):
        if compact_match or has_iso_separators:
            date_time = datetime.fromisoformat(
                f"{compact_match['date']}T{compact_match['time']}" if compact_match else text
            )
            midnight = datetime(date_time.year, date_time.month, date_time.day, tzinfo=UTC)
            time_of_day = (date_time.replace(tzinfo=date_time.tzinfo or UTC) - midnight).total_seconds()
            return date_time.date().isoformat(), time_of_day, date_time.tzinfo is not None
    match = DATE_TIME.fullmatch(text)
    if not match or (match["separator"] != ":" and not (match["date"] and match["second"])):
        return text, 0, False
    if not match["second"]:
        raise TimeFormatError(text, "has no seconds, which a spreadsheet may have dropped")
    hour = int(match["hour"])
    if hour > (12 if match["meridiem"] else 23) and match["date"]:
        raise TimeFormatError(text, "has an invalid hour")
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"].upper() == "PM" else 0)
    time_of_day = 3600 * hour + 60 * int(match["minute"]) + float(match["second"].replace(",", "."))
    return match["date"] or "", time_of_day - _parse_zone_offset(match["zone"] or ""), bool(match["zone"])


def _parse_zone_offset(zone: str) -> int:
    """Return the offset of `zone` from UTC in seconds, such as 19800 for `+05:30`."""
    if not zone.startswith(("+", "-")):
        return 0
    digits = zone[1:].replace(":", "")
    sign = -1 if zone[0] == "-" else 1
    return sign * (3600 * int(digits[:2]) + 60 * int(digits[2:] or 0))


def _parse_dates(text_by_date: dict[str, str]) -> dict[str, float]:
    """Return the Unix time at midnight of each key of `text_by_date`, whose values are used in error messages.

    All dates that are not ISO 8601 must have the same format.
    """
    iso_midnights = _apply_date_format([date for date in text_by_date if re.match(r"\d{4}-", date)], DATE_FORMATS[0])
    other_dates = [date for date in text_by_date if date not in iso_midnights]
    candidates = [_apply_date_format(other_dates, date_format) for date_format in DATE_FORMATS]
    complete_candidates = [candidate for candidate in candidates if len(candidate) == len(other_dates)]
    best_candidate = max(candidates, key=len)
    for date in other_dates:
        if date not in best_candidate:
            raise TimeFormatError(text_by_date[date], "is not a date and time, or has another format than other rows")
        if any(candidate[date] != best_candidate[date] for candidate in complete_candidates):
            raise TimeFormatError(text_by_date[date], "is ambiguous: the day or the month may come first")
    return iso_midnights | best_candidate


def _apply_date_format(dates: Collection[str], date_format: str) -> dict[str, float]:
    """Return the Unix time at midnight of each of `dates`, up to the first that does not match `date_format`."""
    midnights = {}
    with suppress(ValueError):
        for date in dates:
            midnights[date] = datetime.strptime(date, date_format).replace(tzinfo=UTC).timestamp()
    return midnights
