"""What commands print. Users' text is never taken for markup or terminal codes."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from knockgraph._runtime.wording import wrapped

if TYPE_CHECKING:
    import pandas as pd
    from rich.progress import Task

    from knockgraph._runtime.running import Progress

GLANCE_SECONDS = 2.0
_GLANCES_PER_LINE = 5
_NO_CACHE = "To do so only once, set NUMBA_CACHE_DIR to a folder that you may write in."
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _printable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def _console(stream: TextIO, width: int | None = None) -> Console:
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(*paragraphs: str) -> None:
    """Print each text as it is, but in a terminal break its long lines between words."""
    for paragraph in paragraphs:
        text = _printable(paragraph, sys.stdout)
        print("\n".join(map(wrapped, text.split("\n"))) if sys.stdout.isatty() else text)


def show_table(frame: "pd.DataFrame", *, most: int | None = None) -> None:
    """Print a table without its index, or only its first ``most`` rows."""
    import pandas as pd

    def shown(value: Any) -> str:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return ""
        if isinstance(value, float):
            return f"{value:.1f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
        return _printable(str(value), sys.stdout)

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in frame.dtypes.items():
        numeric = pd.api.types.is_numeric_dtype(dtype)
        table.add_column(shown(name), justify="right" if numeric else "left", overflow="fold")
    for row in frame.iloc[:most].itertuples(index=False, name=None):
        table.add_row(*map(shown, row))
    # In a file or a pipe, a row stays on one line.
    _console(sys.stdout, None if sys.stdout.isatty() else 1000).print(table)
    if most is not None and len(frame) > most:
        say(f"... and {len(frame) - most:,} more")


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Show the current stage, as a bar or in plain lines, and say once if code is compiled."""
    from numba.core import event
    from rich import progress

    from knockgraph._runtime.compiled import CACHED

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=_console(sys.stderr),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task("Starting", total=None)
    unannounced = threading.Lock()

    class Announcer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if unannounced.acquire(blocking=False):
                later = "Later runs skip this step." if CACHED else _NO_CACHE
                bar.console.print(f"Compiling for this machine. {later}", soft_wrap=True)

        def on_end(self, _: event.Event) -> None:
            """Kernels compile one after another, so the end of one is no news."""

    def report(stage: str, done: float, total: float) -> None:
        bar.update(task, description=_printable(stage, sys.stderr), completed=done, total=total)

    shown = bar if sys.stderr.isatty() else _plain_lines(bar.tasks[0])
    with event.install_listener("numba:compile", Announcer()), shown:
        yield report


@contextmanager
def _plain_lines(task: "Task") -> Iterator[None]:
    """For a log: a line now and then, even from a stage that reports nothing for a long time."""
    finished = threading.Event()

    def watch() -> None:
        stage, waited = None, 0
        while not finished.wait(GLANCE_SECONDS):
            waited += 1
            if task.description != stage or waited >= _GLANCES_PER_LINE:
                stage, waited = task.description, 0
                share = f": {task.percentage:.0f}%" if task.total else ""
                print(f"[{task.elapsed or 0:.0f} s] {stage}{share}", file=sys.stderr, flush=True)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
