"""The entry point. A command's module is imported only when that command runs."""

import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError

from knockgraph import __version__
from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import command
from knockgraph.cli.common.lists import split_lists

COMMANDS = {
    "learn": "Learn a causal network from a table of perturbed samples.",
    "effects": "Estimate what each perturbation did to each gene.",
    "enrich": "Find the gene sets that stand out, and the perturbations that act alike.",
    "power": "Say, from a pilot screen, what an experiment of a given size would find.",
    "check": "Show how a table is understood, without learning anything.",
    "predict": "Predict the effect of knock-outs, knock-downs and over-expression.",
    "explain": "Split one gene's effect on another into direct and mediated parts.",
    "suggest": "Rank the next experiments by what they would reveal.",
    "nearest": "Rank the perturbations and pairs that come nearest to a wanted change.",
    "pathway": "Fit a phenotype on one known pathway, or rank many.",
    "search": "Find the single best graph, without probabilities.",
    "check-graph": "Test a graph of your own against the data.",
    "undirected": "Fit an undirected Gaussian graphical model.",
    "graph": "Ask a graph about d-separation and equivalence.",
    "export": "Write a learned network for another program, or as a figure.",
    "simulate": "Draw data from a known network.",
    "compare": "Compare a network with a reference graph.",
}


def build_app() -> App:
    app = App(
        name="knockgraph",
        help="Causal gene networks from perturbation screens.",
        help_format="plaintext",
        version=__version__,
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        function = name.replace("-", "_")
        app.command(
            f"knockgraph.cli.{function}:{function}", name=name, help=summary, sort_key=order
        )
    return app


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show a library's warning as a sentence, and none about arithmetic, unless Python is told to.

    An overflow on the way is no news to a user: what matters in a result is in its notes.
    """
    with warnings.catch_warnings():
        if not sys.warnoptions:
            for category in (RuntimeWarning, FutureWarning):
                warnings.simplefilter("ignore", category)
            warnings.showwarning = lambda text, *_: print(f"knockgraph: {text}", file=sys.stderr)
        yield


def _fail(status: int, message: object) -> int:
    print(f"knockgraph: {message}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        # By default, a tenth of a short run goes on searching the imported modules for garbage.
        gc.set_threshold(100_000)
    words = sys.argv[1:] if arguments is None else list(arguments)
    running = command.set(words[0] if words else "")
    try:
        with _plain_warnings():
            function, given, _ = build_app().parse_args(words, exit_on_error=False)
            given.arguments.update({name: split_lists(v) for name, v in given.arguments.items()})
            function(*given.args, **given.kwargs)
    except CycloptsError:
        return 2
    except InputError as error:
        return _fail(2, error)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain on flushing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(1, error)
    except MemoryError as error:
        detail = f" ({str(error).rstrip('.')})" if str(error) else ""
        return _fail(1, f"out of memory{detail}. Use fewer genes or threads, or a larger machine.")
    except KeyboardInterrupt:
        return _fail(130, "stopped.")
    finally:
        command.reset(running)
    return 0
