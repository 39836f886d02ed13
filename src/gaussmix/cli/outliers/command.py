"""The options of `gaussmix outliers`."""
# ruff: noqa: B008 (the defaults are frozen dataclasses)

from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli.options import Force, Json, OutputFile, Seed, Threads
from gaussmix.cli.tables.options import Choosing, Reading, Tables


def outliers(
    *tables: Tables,
    contamination: Annotated[
        float, Parameter(help="The share of the rows to flag as outliers.")
    ] = 0.05,
    top: Annotated[int, Parameter(help="How many of the oddest rows to print.")] = 10,
    output: OutputFile = None,
    force: Force = False,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    choosing: Choosing = Choosing(),
    reading: Reading = Reading(),
) -> None:
    from gaussmix import MixtureAnomalyDetector
    from gaussmix.cli import console
    from gaussmix.cli.outliers import work
    from gaussmix.cli.tables import table_files

    if not 0 < contamination <= 0.5:
        raise ValueError("--contamination must be above 0, and at most 0.5.")
    if top < 0:
        raise ValueError("--top cannot be negative.")
    files = table_files.files_of(tables)
    result = table_files.OneResult(output, "outliers", files, force)
    detector = MixtureAnomalyDetector(
        contamination=contamination, novelty=False, random_state=seed, n_jobs=threads
    )
    with table_files.open_files(files, reading, result.folder, result.form, threads) as opened:
        said = work.run(opened, choosing, detector, top, result)
    console.say_json(said) if json else work.say_summary(said)
