"""The `reid` logger. The library attaches no handler; the command line attaches one for standard error."""

import logging

from reid.utils.process_group import is_main_process
from reid.utils.text import escape_control_characters


def _filter_record(record: logging.LogRecord) -> bool:
    """Drop records on every rank but 0, and escape control characters, since messages quote labels and paths."""
    record.msg, record.args = escape_control_characters(record.getMessage()), ()
    return is_main_process()


logger = logging.getLogger("reid")
logger.addFilter(_filter_record)
