"""The steps that the table commands share: find the files, read the columns, write the rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from gaussmix.cli import complain, outputs
from gaussmix.cli.console import progress_bars
from gaussmix.cli.tables.options import Choosing, Reading
from gaussmix.io.tables import writing
from gaussmix.io.tables.measurements import Measurements, read_measurements
from gaussmix.io.tables.reading import expand, open_table
from gaussmix.io.tables.table import Hints, Table

ROW_FORMATS = (*writing.TEXT_FORMATS, "xlsx", "parquet")


def files_of(tables: Sequence[Path]) -> list[Path]:
    if not tables:
        raise ValueError("Name a table to read, or - for stdin.")
    for table in tables:
        if str(table).startswith("-") and str(table) != "-" and not table.exists():
            raise ValueError(f"{table} is not an option; see --help.")
    return expand(tables)


@dataclass(frozen=True)
class OpenTable:
    files: list[Path]
    table: Table
    hints: Hints
    scratch: Path

    def measure(
        self, choosing: Choosing, any_kind: bool, keep: Sequence[int] = (), **roles: str | None
    ) -> Measurements:
        """Read the numbers or, with `any_kind`, all kinds; and the weight, truth or known.

        The columns to `keep` are never left out.
        """
        table = self.table
        placed = {role: table.position(name, f"--{role}") for role, name in roles.items() if name}
        aside = dict.fromkeys(table.positions(choosing.exclude, "--exclude"), "--exclude")
        aside |= {j: f"given as --{role}" for role, j in placed.items()}
        chosen = table.positions(choosing.columns, "--columns") or None
        chosen = chosen and list(dict.fromkeys([*chosen, *keep]))
        if twice := aside.keys() & {*keep}:
            raise ValueError(f"{table.names[min(twice)]} has two roles, or is excluded.")
        logs = table.positions(choosing.log, "--log")
        kinds = choosing.kinds_by_position(table)
        for flag, j in [*(("--log", j) for j in logs), *(("--kinds", j) for j in kinds)]:
            if j in aside or j not in (chosen or [j]):
                raise ValueError(f"{flag}: {table.names[j]} is not among the columns to fit.")
        weight = placed.pop("weight", None)
        classes = sorted({*placed.values()})
        data = read_measurements(
            table,
            self.hints,
            self.scratch,
            chosen,
            aside,
            weight,
            classes,
            logs,
            [*kinds, *keep],
            () if any_kind else None,
        )
        n, d = data.values.shape
        if table.kind == "array" and n < min(d, 20):
            advice = "if each column is an observation, transpose it"
            complain(f"{table.source} is {n} x {d}; {advice}.", "warning")
        return data

    def logs(self, choosing: Choosing, data: Measurements) -> list[int]:
        """The places among the measurements of the columns to fit as logarithms."""
        return [data.positions.index(j) for j in self.table.positions(choosing.log, "--log")]


@contextmanager
def open_files(
    files: list[Path], reading: Reading, folder: Path, form: str | None, threads: int | None
) -> Iterator[OpenTable]:
    """The table, with scratch space in the folder of the results, whose format is `form`."""
    if (reading.skip_footer or 0) < 0:
        raise ValueError("--skip-footer cannot be negative.")
    for file in files:  # a result there would be read as one of the parts next time
        if file.is_dir() and folder.resolve().is_relative_to(file.resolve()):
            raise ValueError(f"{file} is an input; choose a place outside it with -o.")
    decimal = {"point": ".", "comma": ","}.get(reading.decimal or "", reading.decimal)
    hints = replace(Hints(**asdict(reading)), decimal=decimal)
    with (
        outputs.scratch(folder) as scratch,
        threadpool_limits(threads) if threads else nullcontext(),
        progress_bars(),
    ):
        table = open_table(files, hints, scratch)
        form = form or writing.usual_format(table, files[0])
        writing.check_room(form, table.width, map(len, table.pieces()))
        yield OpenTable(files, table, hints, scratch)


class OneResult:
    """The file that a command writes: the one given with -o, or `stem` in a new folder."""

    def __init__(
        self,
        output: Path | None,
        stem: str,
        inputs: Sequence[Path],
        force: bool,
        formats: Sequence[str] = ROW_FORMATS,
    ) -> None:
        self.stem, self.inputs, self.force, self.formats = stem, inputs, force, formats
        self.folder = output.parent if output else outputs.default_folder(inputs[0], force)
        self.path = output
        self.form = writing.format_of(output, formats) if output else None
        if output:
            outputs.check_file(output, inputs, force)

    @contextmanager
    def writer(self, table: Table, used: Sequence[int]) -> Iterator[writing.Writer]:
        form = self.form or writing.usual_format(table, self.inputs[0])
        form = form if form in self.formats else "csv"
        self.path = self.path or self.folder / f"{self.stem}.{form}"
        with (
            outputs.result_file(self.path, self.inputs, self.force) as draft,
            writing.open_writer(draft, form, table, used, self.inputs[0]) as writer,
        ):
            yield writer
