"""The options of `gaussmix impute`."""
# ruff: noqa: B008 (the defaults are frozen dataclasses)

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli.options import Force, Json, OutputFile, Seed, Threads
from gaussmix.cli.tables.model_options import Grid
from gaussmix.cli.tables.options import Choosing, Reading, Tables


def impute(
    *tables: Tables,
    model: Annotated[
        Path | None, Parameter(help="A saved model to use. By default, one is fitted to the table.")
    ] = None,
    draw: Annotated[
        bool, Parameter(help="Fill with random draws, and not with best guesses.")
    ] = False,
    fill_unasked: Annotated[
        bool, Parameter(help="Also fill a question in the rows that it was never put to.")
    ] = False,
    output: OutputFile = None,
    force: Force = False,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    choosing: Choosing = Choosing(),
    grid: Grid = Grid(),
    reading: Reading = Reading(),
) -> None:
    from gaussmix.cli import console
    from gaussmix.cli.impute import work
    from gaussmix.cli.tables import mixtures, modelling, table_files

    if model is None and len(tables) > 1 and tables[0].suffix == ".json":  # as `predict` takes it
        model, tables = tables[0], tables[1:]
    files = table_files.files_of(tables)
    given = modelling.given_options(choosing, grid)
    if grid != Grid() or choosing.numbers or choosing.log:  # these ask for one mixture
        plan = modelling.Plan({"--criterion": "bic"} | given, seed, threads)
    else:
        plan = modelling.Plan(given, seed, threads, modelling.IMPUTER)
    if model and (grid != Grid() or choosing != Choosing(choosing.columns)):
        raise ValueError("A saved model settles -k, --covariance, --exclude, --kinds and --log.")
    saved = model and mixtures.load(model, seed, threads, needs="impute")
    result = table_files.OneResult(output, "imputed", [*files, *filter(None, [model])], force)
    with table_files.open_files(files, reading, result.folder, result.form, threads) as opened:
        said = work.run(opened, choosing, saved, plan, (draw, fill_unasked), result)
    console.say_json(said) if json else work.say_summary(said, draw)
