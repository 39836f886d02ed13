"""The work of `gaussmix fit`: read, fit, label, describe and draw."""

import errno
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import gaussmix
from gaussmix.cli import complain, describe, outputs
from gaussmix.cli.fit import labels, roles, workbook
from gaussmix.cli.fit.labels import Labelled, Shown
from gaussmix.cli.fit.roles import Parted
from gaussmix.cli.tables import model_values, summary, table_summary
from gaussmix.cli.tables.modelling import Plan
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import ROW_FORMATS, OpenTable
from gaussmix.data.schema import Table
from gaussmix.io.tables import writing
from gaussmix.io.tables.table import listed
from gaussmix.portraits import portray
from gaussmix.wording import count

if TYPE_CHECKING:
    from gaussmix.cli.fit.command import Results

_OPTIONAL = "model.mat", "report.html", *(f"labels.{form}" for form in (*ROW_FORMATS, "npy"))
_FULL_DISK = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_NOT_OF_THE_FIT = "--plots", "--no-report", "--checkpoint", "--scheduler"


def command_line(tables: Sequence[Path], given: Mapping[str, Any], seed: int) -> str:
    """The command that gives this fit again, without what only says where results go."""
    words = ["gaussmix", "fit", *map(str, tables)]
    for flag, value in (each for each in given.items() if each[0] not in _NOT_OF_THE_FIT):
        for each in value if isinstance(value, tuple) else [value]:
            joined = str(each).startswith("-")
            words += [flag] if each is True else [f"{flag}={each}"] if joined else [flag, each]
    return shlex.join(map(str, words + ["--seed", seed] * bool(seed)))


@contextmanager
def _spared(what: str) -> Iterator[None]:
    """A fault in what only describes the fit must not lose it. A full disk stops everything."""
    try:
        yield
    except Exception as error:
        if getattr(error, "errno", None) in _FULL_DISK:
            raise
        complain(f"The fit is saved without {what}. {describe(error)}", "warning")


def _diagnosed(model: Any, shown: Shown, draft: Path) -> list[Any]:
    """The findings. A rival fit is saved, since a user of the command has no other way to it."""
    findings = gaussmix.diagnose(model, shown.X, sample_weight=shown.weights)
    for i, finding in enumerate(findings):
        if finding.alternative is not None:
            model.alternatives_[finding.alternative].save(draft / "alternative.json")
            advice = "Compare the two: gaussmix predict labels the rows with alternative.json."
            findings[i] = replace(finding, advice=advice)
    return findings


@dataclass
class FitCommand:
    plan: Plan
    choosing: Choosing
    results: "Results"

    def __post_init__(self) -> None:
        self.merging = "--merge" in self.plan.flags
        counts = None if self.merging or "--bayesian" in self.plan.flags else self.plan.counts
        self.names = model_values.names(self.results.names, counts)
        if (film := self.results.animate) and film.suffix.lower() not in (".gif", ".mp4"):
            raise ValueError("--animate takes a name that ends in .gif or .mp4.")

    def _labels_name(self, opened: OpenTable) -> str:
        form = self.results.format or writing.usual_format(opened.table, opened.files[0])
        return "model.mat" if form == "mat" else f"labels.{form}"

    @contextmanager
    def drafts(
        self, opened: OpenTable, folder: Path, force: bool
    ) -> Iterator[tuple[Path, Path | None]]:
        """The drafts of the folder and of the film, which goes in it if its name is bare."""
        # Only what this fit writes is replaced: labels.npy or plots may well be the user's own.
        names = ["model.json", "alternative.json", self._labels_name(opened), workbook.NAME]
        names += [] if self.results.no_report else ["report.html"]
        if self.results.plots:
            pictures = sorted(folder.glob(f"plots/*.{self.results.plots}"))
            outputs.check_replaceable(pictures, opened.files, force)
        filmed: Any = nullcontext()
        if (path := self.results.animate) is not None:
            path = path if len(path.parts) > 1 else folder / path
            filmed = outputs.result_file(path, opened.files, force)
        with filmed as film, outputs.results_folder(folder, names, opened.files, force) as draft:
            yield draft, film
        if stale := [name for name in _OPTIONAL if name not in names and (folder / name).exists()]:
            complain(f"Left as before, and not from this fit: {', '.join(stale)}.", "warning")

    def _fit(self, data: Parted, shown: Shown, draft: Path) -> tuple[Any, Any, Any]:
        """The model, named and merged; any selection that it won; and any findings."""
        (schema, cells), weights, findings = data.X, data.weights, None
        known, classes = (data.known.codes, data.known.names) if data.known else (None, [])
        with ExitStack() as stack:
            if address := self.plan.given.get("--scheduler"):
                from gaussmix.cli.fit.scheduler import connected

                spread = stack.enter_context(connected(address, cells))
                cells, weights = spread(cells), None if weights is None else spread(weights)
            model, selection = self.plan.fit(Table(schema, cells), weights, known)
        with _spared("a diagnosis"):
            findings = _diagnosed(model, shown, draft)
        if self.merging:
            model = gaussmix.merge(model, shown.X, self.plan.given.get("--merge-to", "auto"))
        counts = self.plan.counts or []
        if hasattr(model, "tree_") and len(counts) > 1 and not model.mixture_.projection_:
            with _spared("AIC and BIC"):
                options = {"estimator": model.mixture_, "sample_weight": shown.weights}
                options["weight_type"] = self.plan.given.get("--weight-type")
                selection = gaussmix.select(shown.X, counts, **options)
        k = len(model.weights_)
        if names := self.names or classes + [""] * (k - len(classes)) * bool(classes):
            with _spared("names"):
                model.name_clusters(names)
        return model, selection, findings

    def _notes(self, data: Parted, shown: Shown) -> list[str]:
        (schema, cells), notes = data.X, []
        needed = schema.positions("covariate", "predictor", "response")
        if lacking := int((gaps := np.isnan(cells[:, needed])).any(axis=1).sum()):
            what = listed([schema.names[j] for j in np.compress(gaps.any(axis=0), needed)])
            notes.append(f"Left {count(lacking, 'row')} out of the fit, for lack of {what}.")
        if self.results.format == "mat" and any(column.codes for column in schema.columns):
            notes.append("model.mat has no missing codes; blank them in the rows for it.")
        if (n := len(shown.X.cells)) < len(cells):
            sample = f"a sample of {n:,} of the {len(cells):,} rows"
            notes.append(f"The diagnosis and the report describe {sample}.")
        return notes

    def _draw(self, model: Any, shown: Shown, selection: Any, draft: Path, film: Any) -> None:
        if self.results.plots:
            with _spared("pictures"):
                where = draft / "plots", self.results.plots, selection
                gaussmix.plot.save_figures(model, shown.X, *where, sample_weight=shown.weights)
        if film is not None:
            gaussmix.plot.animate(model, shown.X, film, sample_weight=shown.weights)

    def run(
        self, opened: OpenTable, draft: Path, film: Path | None, command: str
    ) -> dict[str, Any]:
        """Write the results into `draft`, and return their summary."""
        data = roles.read(opened, self.choosing, self.plan)
        model, selection, findings = self._fit(data, shown := Shown.of(data, self.plan.seed), draft)
        model.save(draft / "model.json")
        rows = labels.write(opened, data, shown, model, draft / self._labels_name(opened))
        said = table_summary.about(opened.table, data.X)
        said["table_notes"] += self._notes(data, shown)
        said |= summary.about_model(model, selection, findings) | {"model_notes": self.plan.notes}
        weights = np.ones(len(rows.labels)) if shown.weights is None else shown.weights
        said |= summary.about_sizes(rows.sizes, rows.labels, weights)
        if truth := data.truth:
            said["truth"] = summary.about_truth(truth.column, truth.names, rows.crossed)
        outcomes = data.outcomes and Table(data.outcomes.schema, data.outcomes.cells[shown.picks])
        tables: dict[str, pd.DataFrame] = {}
        with _spared("a description of its clusters"):
            said |= summary.about_portraits(
                portray(model, shown.X, rows.labels, weights, rows.others, outcomes), said
            )
        with _spared("all its tables"):
            known = data.known and data.known.codes[shown.picks]
            maker = workbook.Tables(model, shown.X, shown.weights, known, self.plan.given)
            tables.update(maker.each(selection, outcomes))  # one by one, so a fault keeps some
            said["model_notes"] += maker.lacks
        said["tables"] = {name: table.to_dict("records") for name, table in tables.items()}
        workbook.save({"Clusters": workbook.of_clusters(said)} | tables, draft)
        if not self.results.no_report:
            with _spared("a report"):
                page = {"selection": selection, "findings": False if findings is None else findings}
                page |= {"command": command, "tables": tables, "outcomes": outcomes}
                _report(model, opened, data, shown, rows, **page).save(draft / "report.html")
        self._draw(model, shown, selection, draft, film)
        files = sorted(path.name for path in draft.iterdir())
        return said | {"files": files + ([str(self.results.animate)] if film else [])}


def _report(
    model: Any, opened: OpenTable, data: Parted, shown: Shown, rows: Labelled, **page: Any
) -> Any:
    if truth := data.truth:
        called = np.array([*truth.names, None], object)
        page["truth"] = pd.Series(called[truth.codes[shown.picks]], name=truth.column)
    title, n, total = Path(opened.table.source).name, len(rows.labels), len(data.X.cells)
    title += f": a sample of {n:,} of the {total:,} rows" * (n < total)
    page |= {"others": rows.others, "row_names": rows.row_names, "sample_weight": shown.weights}
    return gaussmix.report(model, shown.X, title=title, **page)
