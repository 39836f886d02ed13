"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Group, Parameter, validators

USUAL = Group("Most used", sort_key=0)
POSITIVE = Parameter(validator=validators.Number(gte=1))
T = TypeVar("T")
Usual = Annotated[T, Parameter(group=USUAL)]

OutputFolder = Annotated[
    Path | None,
    Parameter(
        name=["--output", "-o"],
        help="Folder for the results. By default, a new one named after the input.",
    ),
]
OutputFile = Annotated[
    Path | None,
    Parameter(
        name=["--output", "-o"],
        help="File for the result. By default, one in a new folder named after the input.",
    ),
]
Force = Annotated[bool, Parameter(help="Replace earlier results.")]
Json = Annotated[bool, Parameter(help="Print the summary as JSON.")]
Seed = Annotated[
    int,
    Parameter(help="Seed for the random numbers.", validator=validators.Number(gte=0, lt=2**32)),
]
Threads = Annotated[
    int | None, POSITIVE, Parameter(help="Threads to use. By default, all usable cores.")
]
