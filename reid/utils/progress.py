"""Progress of long loops: a bar on the command line's terminal, and otherwise a periodic log record."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import count, takewhile
from typing import Protocol

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from reid.utils.logger import logger
from reid.utils.process_group import is_main_process

LOG_INTERVAL_SECONDS = 30
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    """Prints records through `console`, which keeps them above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


console_handler = ConsoleHandler()


@dataclass
class MutableRange:
    """A range whose `stop` may change during iteration."""

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __iter__(self) -> Iterator[int]:
        return takewhile(lambda value: value < self.stop, count(self.start))


class SizedIterable[Item](Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Item]: ...


def show_progress[Item](
    items: SizedIterable[Item], description: str, *, initial_count: int = 0, get_status: Callable[[], str] = lambda: ""
) -> Iterator[Item]:
    """Yield `items`, and report the remaining time. A bar is drawn only if `console_handler` is attached.

    The count starts at `initial_count`, the items completed before `items`. The text of `get_status` follows it.
    """
    if console_handler in logger.handlers and console.is_terminal and is_main_process() and len(items) > 1:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[status]}"))
        with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
            task_id = bar.add_task(description, completed=initial_count, total=initial_count + len(items), status="")
            for item in items:
                yield item
                bar.update(task_id, advance=1, total=initial_count + len(items), status=get_status())
        return
    start_time = last_log_time = time.monotonic()
    for completed_count, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last_log_time > LOG_INTERVAL_SECONDS:
            seconds_per_item = (now - start_time) / completed_count
            remaining_time = timedelta(seconds=round(seconds_per_item * (len(items) - completed_count)))
            counts = f"{initial_count + completed_count}/{initial_count + len(items)}"
            logger.info(f"{description}: {', '.join(filter(None, [counts, f'{remaining_time} left', get_status()]))}")
            last_log_time = now
