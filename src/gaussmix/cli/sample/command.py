"""The options and the work of `gaussmix sample`."""

import shutil
from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli.options import Force, Json, OutputFile, Seed
from gaussmix.cli.tables.options import ModelFile
from gaussmix.wording import count


def sample(
    model: ModelFile,
    /,
    *,
    rows: Annotated[int, Parameter(name=["--rows", "-n"], help="How many rows to draw.")] = 1000,
    output: OutputFile = None,
    force: Force = False,
    json: Json = False,
    seed: Seed = 0,
) -> None:
    import numpy as np
    import pandas as pd

    from gaussmix import progress
    from gaussmix.cli import console, outputs
    from gaussmix.cli.tables import mixtures, table_files
    from gaussmix.io.tables.table import PIECE_CELLS, Frame, TableFile
    from gaussmix.io.tables.writing import check_room, our_names

    if rows < 1:
        raise ValueError("-n must be at least 1.")
    fitted = mixtures.load(model, seed=seed)
    schema = fitted.schema_.only("modelled", "predictor", "response")
    d, names = len(schema.sources), schema.sources if hasattr(fitted, "feature_names_in_") else None
    table = TableFile(str(model), "array", names, d, lambda: iter(()))
    numbers = [schema.sources.index(own.name) for own in schema.columns if not own.worded]
    (cluster,), step = our_names(table, ["cluster"]), max(PIECE_CELLS // d, 1)
    result = table_files.OneResult(output, "samples", [model], force)
    check_room(result.form, d, [rows])
    with outputs.scratch(result.folder) as near, console.progress_bars():
        if 4 * rows * d > shutil.disk_usage(near).free:
            raise ValueError(f"There is no room on the disk for {rows:,} rows.")
        with result.writer(table, numbers) as writer, progress.track("Drawing", rows) as advance:
            for start in range(0, rows, step):
                drawn, labels = fitted.sample(n := min(step, rows - start))
                own = pd.DataFrame(drawn, columns=schema.sources)
                writer.write(Frame(str(model), np.arange(n), own), {cluster: labels})
                advance(n)
    if json:
        console.say_json({"rows": rows, "columns": table.names, "output": result.path})
    else:
        console.say(f"Wrote {count(rows, 'row')} to {result.path}")
