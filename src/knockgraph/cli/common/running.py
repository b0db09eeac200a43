"""The options that say how a long command is run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from knockgraph.cli.common.console import progress_bar
from knockgraph.cli.common.options import Scheduler, Threads, given, option_group


@option_group("Running")
class RunOptions:
    """How a command is run."""

    seed: int = 0
    """The same seed gives the same answer, with any number of threads or workers."""
    threads: Threads = None
    scheduler: Scheduler = None
    time_limit: float | None = None
    """Seconds after which to stop with the best answer so far."""
    checkpoint: Path | None = None
    """A folder for unfinished work. Repeat the command to resume from it."""

    @contextmanager
    def started(self) -> Iterator[dict[str, Any]]:
        """Connect and show progress. Gives the keywords with which a long function does so."""
        from knockgraph._runtime.cluster import connect

        cluster = nullcontext() if self.scheduler is None else connect(self.scheduler)
        with progress_bar() as progress, cluster as executor:
            keywords = given(self) | {"scheduler": None, "executor": executor, "progress": progress}
            yield {name: value for name, value in keywords.items() if value is not None}


USUAL_RUN = RunOptions()
