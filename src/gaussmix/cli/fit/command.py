"""The options of `gaussmix fit`."""
# ruff: noqa: B008 (the defaults are frozen dataclasses)

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from gaussmix.cli import outputs
from gaussmix.cli.options import POSITIVE, Force, Json, OutputFolder, Seed, Threads, Usual
from gaussmix.cli.tables.model_options import Grid, Knowledge, ModelKind, Steps
from gaussmix.cli.tables.options import COLUMNS, Choosing, Device, Reading, Tables


@Parameter(name="*", show_default=False, group=COLUMNS)
@dataclass(frozen=True)
class Roles:
    """Columns with a role of their own."""

    weight: Usual[str | None] = None
    """A column of row weights or counts."""
    weight_type: Literal["counts", "survey"] | None = None
    """What whole weights are. Standard errors and tests need it where they could be either."""
    truth: str | None = None
    """A column of true classes, to compare the clusters with."""
    covariates: tuple[str, ...] = ()
    """Columns that predict the class, by a multinomial logit."""
    outcomes: Usual[tuple[str, ...]] = ()
    """Columns, such as churn, to keep out of the fit and compare across the clusters."""
    response: str | None = None
    """Fit a mixture of regressions of this column on the others."""
    errors: tuple[str, ...] = ()
    """A column's known errors, as value=error_column, in standard deviations. The fit is of the
    true values. Can be repeated."""


@Parameter(name="*", show_default=False, group=Group("Results", sort_key=6))
@dataclass(frozen=True)
class Results:
    """What to write."""

    names: Usual[tuple[str, ...]] = ()
    """The clusters' names in order, as a,b,c. The model keeps them."""
    format: Literal["csv", "tsv", "xlsx", "parquet", "npy", "mat"] | None = None
    """The labels' format. By default, the input's. mat writes model.mat, for MATLAB."""
    plots: Usual[Literal["png", "svg", "pdf", "eps"] | None] = None
    """Also save the pictures, in this format."""
    animate: Path | None = None
    """Also save a film of EM under this name, such as em.gif or em.mp4."""
    bootstrap: Annotated[int | None, POSITIVE] = None
    """Test each number of classes against one fewer, with this many resamples."""
    no_report: bool = False
    """Do not write report.html."""


@Parameter(name="*", show_default=False, group=Group("Large tables", sort_key=7))
@dataclass(frozen=True)
class Scale:
    """Where the work is done."""

    checkpoint: Path | None = None
    """Keep progress in this file; the same command then resumes a killed fit."""
    scheduler: str | None = None
    """Fit on the Dask cluster at this address."""
    device: Device = None


def fit(
    *tables: Tables,
    grid: Grid = Grid(),
    output: Usual[OutputFolder] = None,
    force: Usual[Force] = False,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    choosing: Choosing = Choosing(),
    roles: Roles = Roles(),
    kind: ModelKind = ModelKind(),
    knowledge: Knowledge = Knowledge(),
    steps: Steps = Steps(),
    reading: Reading = Reading(),
    results: Results = Results(),
    scale: Scale = Scale(),
) -> None:
    from gaussmix.kernels import precompile

    precompile.start_if_new(for_tables=True)

    from gaussmix.cli import console
    from gaussmix.cli.fit import work
    from gaussmix.cli.tables import modelling, summary, table_files

    files = table_files.files_of(tables)
    given = modelling.given_options(choosing, roles, grid, kind, knowledge, steps, reading)
    given |= modelling.given_options(results, scale)
    task = work.FitCommand(modelling.Plan(given, seed, threads), choosing, results)
    folder = output or outputs.default_folder(tables[0], force)
    command = work.command_line(tables, given, seed)
    with (
        table_files.open_files(files, reading, folder, results.format, threads) as opened,
        task.drafts(opened, folder, force) as (draft, film),
    ):
        said = task.run(opened, draft, film, command)
    said["output"] = str(folder)
    console.say_json(summary.for_json(said)) if json else summary.say_fit(said)
