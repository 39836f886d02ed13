"""The `gaussmix` command. A command's module imports the heavy libraries only when it runs."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from gaussmix import __version__
from gaussmix.cli import outputs
from gaussmix.cli.interrupts import Interrupts
from gaussmix.wording import printable

# Each is a function of the same name, in `command.py` of a folder of that name.
_COMMANDS = {
    "fit": "Find a table's groups, or fit a mixture; write the model, labels and a report.",
    "columns": "Show how each column of a table is read, and why.",
    "predict": "Label a table's rows with a saved model.",
    "sample": "Draw rows from a saved model.",
    "impute": "Fill a table's missing cells.",
    "outliers": "Rank a table's rows by how unusual they are, with reasons.",
    "segment": "Segment images, micrographs and scans.",
    "quantize": "Reduce a picture to a few colours.",
    "background": "Separate moving objects from the background of a video.",
}
_EXAMPLES = {
    "fit": """

For example:

    gaussmix fit customers.csv --outcomes churn -o segments
    gaussmix fit heights.csv -k 1-6 --covariance full --plots png"""
}


def _app() -> App:
    app = App(
        name="gaussmix",
        help="Gaussian mixture models for tables, images and video.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        group_arguments=Group("Arguments", sort_key=-1),
        group_parameters=Group("Options", sort_key=0.5),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(
            f"gaussmix.cli.{name}.command:{name}",
            name=name,
            help=summary + _EXAMPLES.get(name, ""),
            sort_key=place,
        )
    return app


def complain(message: object, kind: str = "error") -> None:
    """One line on stderr, with nothing in it that a terminal would obey."""
    print(f"gaussmix: {kind}: {' '.join(printable(message).split())}", file=sys.stderr)


def describe(error: Exception) -> str:
    """What went wrong, in the user's terms."""
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    if isinstance(error, FileExistsError) and error.filename:
        return f"{error.filename} already exists; add --force to replace it, or choose -o."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


# What bad input, a missing extra or a full disk raises. Anything else is our bug.
USER_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)


def _warn(message: Any, *_: Any, **__: Any) -> None:
    complain(message, "warning")


def run(arguments: Sequence[str], watch: AbstractContextManager[None] | None = None) -> int:
    """Run a command, inside `watch` if one is given, and return its exit code."""
    # Imports make a million objects that stay, and looking through them takes a tenth of a run.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        with watch or nullcontext(), warnings.catch_warnings():
            warnings.showwarning = _warn
            code = _app()(list(arguments), exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        complain(error)
        return 2
    except BrokenPipeError:  # the reader has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except USER_ERRORS as error:
        complain(describe(error))
        return 1
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130
    finally:
        outputs.release_folders()
        gc.set_threshold(*thresholds)
    return code or 0


class _Deferred(ModuleType):
    """Stands for a module until one of its names is wanted."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__path__", "__all__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def main() -> None:
    # scikit-learn imports this, which takes a third of a small job, and few commands use it.
    sys.modules.setdefault("scipy.stats", _Deferred("scipy.stats"))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:], Interrupts())
    gc.freeze()
    sys.exit(code)
