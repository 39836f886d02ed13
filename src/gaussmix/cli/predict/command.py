"""The options and the work of `gaussmix predict`."""
# ruff: noqa: B008 (the defaults are frozen dataclasses)

from itertools import chain
from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli.options import Force, Json, OutputFile, Threads
from gaussmix.cli.tables.options import Device, ModelFile, Reading, Tables
from gaussmix.wording import count

InOrder = Annotated[
    tuple[str, ...],
    Parameter(help="The columns to use, in the model's order. By default they go by name."),
]


def predict(
    model: ModelFile,
    /,
    *tables: Tables,
    output: OutputFile = None,
    force: Force = False,
    json: Json = False,
    columns: InOrder = (),
    errors: Annotated[
        tuple[str, ...], Parameter(help="A column's known errors, as value=error_column.")
    ] = (),
    threads: Threads = None,
    device: Device = None,
    reading: Reading = Reading(),
) -> None:
    import numpy as np

    from gaussmix.cli import console
    from gaussmix.cli.tables import labelling, mixtures, table_files
    from gaussmix.cli.tables.errors import error_columns

    files = table_files.files_of(tables)
    fitted = mixtures.load(model, threads=threads, device=device)
    clusters, formats = mixtures.headings(fitted), (*table_files.ROW_FORMATS, "npy")
    result = table_files.OneResult(output, "predictions", [*files, model], force, formats)
    sizes, log_likelihood = np.zeros(len(clusters) + 1, int), 0.0
    with table_files.open_files(files, reading, result.folder, result.form, threads) as opened:
        table, schema = opened.table, mixtures.matched(fitted, opened, columns)
        pairs = error_columns(opened, errors)
        if pairs and type(fitted).__name__ != "GaussianMixture":
            raise ValueError(f"--errors does not work with a {type(fitted).__name__}.")
        if getattr(fitted, "deconvolved_", False) and not pairs:
            table.note("The model was fitted with --errors; without it, the rows count as exact.")
        parsed = opened.rows([*dict.fromkeys([*schema.sources, *pairs.values()])]).parsed()
        each = ((rows, mixtures.table_for(fitted, schema, chunk, pairs)) for rows, chunk in parsed)
        mixtures.warn_of_other_units(fitted, schema, (first := next(each))[1])
        pieces = chain([first], each)
        del first
        with result.writer(table, opened.plain_numbers(schema)) as writer:
            for _, best, densities in labelling.label(fitted, table, pieces, writer):
                sizes += np.bincount(best, minlength=len(sizes))
                log_likelihood += float(densities.sum())
    n = int(sizes.sum())
    clusters, sizes = ([*clusters, "none"], sizes) if sizes[-1] else (clusters, sizes[:-1])
    if json:
        about = {"rows": n, "columns": schema.sources, "table_notes": table.all_notes()}
        about["skipped_rows"] = table.skipped_counts()
        found = {
            "clusters": clusters,
            "cluster_names": fitted.cluster_names_,
            "sizes": sizes,
            "log_likelihood": log_likelihood,
        }
        console.say_json(about | found | {"output": result.path})
        return
    for note in table.all_notes():
        console.say(note)
    console.say(f"Labelled {count(n, 'row')}; log-likelihood {log_likelihood:.2f}.")
    lines = [[name, f"{sizes[i]:,}", f"{sizes[i] / n:.1%}"] for i, name in enumerate(clusters)]
    if names := fitted.cluster_names_:
        lines = [[*line, name] for line, name in zip(lines, [*names, ""], strict=False)]
    console.say_table(["cluster", "rows", "share", "name"][: len(lines[0])], lines)
    console.say(f"Wrote {result.path}")
