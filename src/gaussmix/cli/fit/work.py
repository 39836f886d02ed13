"""The work of `gaussmix fit`: read, fit, label, and draw."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import gaussmix
from gaussmix.checks import Array, check_number
from gaussmix.cli import complain, outputs
from gaussmix.cli.console import counted
from gaussmix.cli.fit import paper, roles
from gaussmix.cli.fit.roles import Parted
from gaussmix.cli.tables import labelling, mixtures, modelling, summary, table_summary
from gaussmix.cli.tables.model_options import Grid, Knowledge, ModelKind
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import ROW_FORMATS, OpenTable
from gaussmix.data.schema import Table
from gaussmix.io.tables import writing
from gaussmix.io.tables.table import Piece, listed
from gaussmix.limits import MAT_VARIABLE_BYTES
from gaussmix.profiles import Grouped, says_something
from gaussmix.storage import matlab

if TYPE_CHECKING:
    from gaussmix.cli.fit.command import Results, Roles, Scale

# A table that is mapped from disk is merged, diagnosed and drawn from this many cells.
SAMPLE_CELLS = 2_000_000
_OTHER_ROWS, _OTHER_COLUMNS = 10_000, 24  # of the columns that are left out, to profile
_OPTIONAL = (
    "model.mat",
    "report.html",
    paper.BOOK,
    *(f"labels.{form}" for form in (*ROW_FORMATS, "npy")),
)


def command_line(tables: Sequence[Path], groups: Sequence[Any], seed: int) -> str:
    """The command that gives this fit again, without what only says where results go."""
    words = ["gaussmix", "fit", *map(str, tables)]
    for group in groups:
        for option in fields(group):
            if (value := getattr(group, option.name)) == option.default:
                continue
            flag = "-k" if option.name == "components" else "--" + option.name.replace("_", "-")
            for each in value if isinstance(value, tuple) else [value]:
                joined = str(each).startswith("-")
                words += [flag] if each is True else [f"{flag}={each}"] if joined else [flag, each]
    return shlex.join(map(str, words + ["--seed", seed] * bool(seed)))


class _MatWriter:
    """Keeps what `model.mat` adds to the model. Labels start at 1, as in MATLAB."""

    def __init__(self, model: Any, path: Path, n: int) -> None:
        if 8 * n * len(model.weights_) >= MAT_VARIABLE_BYTES:
            raise ValueError("A MAT file cannot hold so many posteriors; use another --format.")
        self.model, self.path, self.n = model, path, n
        self.parts: list[Array] = []

    def write(self, rows: Piece, added: Mapping[str, Array]) -> None:
        self.parts.append(np.column_stack([c for c in added.values() if c.dtype != object]))

    def close(self) -> None:
        if sum(map(len, self.parts)) == self.n:
            ours = np.concatenate(self.parts)
            extra = {"labels": ours[:, 0] + 1, "posteriors": ours[:, 1:-2], "logpdf": ours[:, -1]}
            matlab.write(self.path, self.model.matlab_variables() | extra)


@dataclass
class _Shown:
    """The rows that the diagnosis and the pictures see: all, unless they are mapped from disk."""

    picks: Any
    X: Table
    weights: Array | None

    @classmethod
    def of(cls, data: Parted, seed: int) -> "_Shown":
        picks: Any = slice(None)
        cells, weights = data.X.cells, data.weights
        wanted = max(SAMPLE_CELLS // cells.shape[1], 1000)
        if isinstance(cells, np.memmap) and len(cells) > wanted:
            picks = np.unique(np.random.default_rng(seed).integers(len(cells), size=wanted))
        X = data.X._replace(cells=np.asarray(cells[picks]))
        return cls(picks, X, None if weights is None else weights[picks])

    def within(self, start: int, stop: int) -> Any:
        if isinstance(self.picks, slice):
            return self.picks
        return self.picks[slice(*np.searchsorted(self.picks, [start, stop]))] - start


class _Others:
    """Gathers the columns that are left out, for some of the n rows that the report is about."""

    def __init__(self, opened: OpenTable, left_out: Mapping[str, str], n: int) -> None:
        self.names = [name for name in left_out if says_something(left_out[name])][:_OTHER_COLUMNS]
        self.positions = [opened.table.places[name] for name in self.names]
        self.step, self.done, self.parts = -(-n // _OTHER_ROWS), 0, list[pd.DataFrame]()

    def add(self, rows: Piece, shown: slice | Array) -> None:
        """`shown` are those of these rows that the report is about."""
        own = np.arange(len(rows))[shown]
        places = np.arange(self.done, self.done + len(own))
        self.done, some = self.done + len(own), places % self.step == 0
        if self.names and some.any():
            cells = [[row[j] for j in self.positions] for row in rows.take(own[some]).cells()]
            self.parts.append(pd.DataFrame(cells, places[some], self.names, dtype=object))

    def frame(self) -> pd.DataFrame:
        """Its index holds the rows' places among those n."""
        return pd.concat(self.parts) if self.parts else pd.DataFrame(index=np.arange(0))


def _diagnosed(model: Any, shown: _Shown, draft: Path) -> list[Any]:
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
    choosing: Choosing
    roles: "Roles"
    grid: Grid
    kind: ModelKind
    knowledge: Knowledge
    results: "Results"
    scale: "Scale"
    seed: int
    threads: int | None

    def __post_init__(self) -> None:
        needing = {"--device": self.scale.device, "--animate": self.results.animate}
        needing["--format mat"] = "mat" if self.results.format == "mat" else None
        numeric = next((flag for flag, given in needing.items() if given), None)
        choices = self.grid, self.kind, self.knowledge
        given, resamples = self.roles, self.results.bootstrap
        check_number("--bootstrap", 1 if resamples is None else resamples, 1, whole=True)
        asked = bool(given.covariates or given.outcomes or given.response or resamples)
        self.plan = modelling.plan(
            *choices, self.seed, self.threads, numeric, not asked, bool(given.response)
        )
        latent = isinstance(self.plan.estimator, gaussmix.TableMixture)
        self.tabulates = asked or latent
        if (given.covariates or given.outcomes) and not latent:
            raise ValueError(f"--covariates and --outcomes do not work with {self.plan.flag}.")
        if self.choosing.kinds and not self.plan.any_kind:
            raise ValueError(f"--kinds does not work with {self.plan.flag}.")
        self.plan.set(device=self.scale.device)
        self.merging = self.kind.merge or self.kind.merge_to is not None
        if self.scale.device and self.scale.scheduler:
            raise ValueError("--device does not work with --scheduler.")
        others = {"merge": self.merging, "device": self.scale.device}
        for flag, value in (others | {"scheduler": self.scale.scheduler}).items():
            if value and self.knowledge.known:
                raise ValueError(f"--{flag} does not work with --known.")
        if self.results.format == "mat":
            if self.merging or self.choosing.log:
                flag = "--merge" if self.merging else "--log"
                raise ValueError(f"--format mat does not work with {flag}.")
            self.plan.estimator.check_matlab()
        film = self.results.animate
        if film is not None and self.kind.autoencoder:
            raise ValueError("--animate does not work with --autoencoder.")
        if film is not None and film.suffix.lower() not in (".gif", ".mp4"):
            raise ValueError("--animate takes a name that ends in .gif or .mp4.")

    def _form(self, opened: OpenTable) -> str:
        return self.results.format or writing.usual_format(opened.table, opened.files[0])

    def _labels_name(self, opened: OpenTable) -> str:
        return "model.mat" if (form := self._form(opened)) == "mat" else f"labels.{form}"

    @contextmanager
    def drafts(
        self, opened: OpenTable, folder: Path, force: bool
    ) -> Iterator[tuple[Path, Path | None]]:
        """The drafts of the folder and of the film, which goes in it if its name is bare."""
        # Only what this fit writes is replaced: labels.npy or plots may well be the user's own.
        names = ["model.json", "alternative.json", self._labels_name(opened)]
        names += [paper.BOOK] * self.tabulates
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

    def _fit(self, opened: OpenTable, data: Parted, labels: Array | None) -> tuple[Any, Any]:
        (schema, cells), weights = data.X, data.weights
        self.plan.set_reading(opened, self.choosing, schema)
        self.plan.set(**modelling.fixed_options(self.knowledge, len(schema.columns)))
        cluster: Any = nullcontext()
        if self.scale.scheduler:
            from gaussmix.cli.fit.scheduler import connected

            cluster = connected(self.scale.scheduler, cells)
        with cluster as spread:
            if spread:
                cells, weights = spread(cells), None if weights is None else spread(weights)
            return self.plan.fit(Table(schema, cells), weights, labels, self.scale.checkpoint)

    def _writer(self, opened: OpenTable, X: Table, model: Any, draft: Path) -> Any:
        form, path = self._form(opened), draft / self._labels_name(opened)
        if form == "mat":
            return closing(_MatWriter(model, path, len(X.cells)))
        return writing.open_writer(
            path, form, opened.table, opened.plain_numbers(X.schema), opened.files[0]
        )

    def _label(
        self,
        data: Parted,
        model: Any,
        writer: Any,
        shown: _Shown,
        others: _Others,
        classes: Sequence[str],
    ) -> tuple[Array, Array, pd.Series, Array]:
        """Write the labels. Return sizes, the cross-table, and `shown`'s numbers and clusters."""
        (schema, cells), truth, done = data.X, data.truth, 0
        k = len(mixtures.cluster_names(model)) + 1  # the last is for rows that fit no cluster
        sizes, crossed = np.zeros(k, int), np.zeros((len(truth.names) + 1 if truth else 1, k))
        spans = data.rows.pieces(n := len(cells))
        pieces = ((rows, Table(schema, np.asarray(cells[at]))) for rows, at in spans)
        numbers, places = [], []
        for rows, best, _ in labelling.label(model, data.rows.table, pieces, writer, n, classes):
            span = slice(done, done := done + len(rows))
            sizes += np.bincount(best, minlength=k)
            others.add(rows, own := shown.within(span.start, span.stop))
            if truth:
                weights = 1 if data.weights is None else data.weights[span]
                np.add.at(crossed, (truth.codes[span], best), weights)
            places.append(best[own])
            numbers.append(rows.numbers[own])
        names = pd.Series(np.concatenate(numbers), name="row")
        return sizes, crossed[:-1, : k - (not sizes[-1])], names, np.concatenate(places)

    def _draw(
        self, model: Any, shown: _Shown, selection: Any, draft: Path, film: Path | None
    ) -> None:
        if self.results.plots:
            from gaussmix.plot.figures import save_figures

            folder, form = draft / "plots", self.results.plots
            save_figures(model, shown.X, folder, form, selection, sample_weight=shown.weights)
        if film is not None:
            from gaussmix.plot.animation import animate

            animate(model, shown.X, film, sample_weight=shown.weights)

    def run(
        self, opened: OpenTable, draft: Path, film: Path | None, command: str
    ) -> dict[str, Any]:
        """Write the results into `draft`, and return their summary."""
        data = roles.read(opened, self.choosing, self.roles, self.knowledge.known, self.plan.needs)
        schema, truth, n = data.X.schema, data.truth, len(data.X.cells)
        labels, classes = modelling.known_labels(*data.known[1:]) if data.known else (None, [])
        model, selection = self._fit(opened, data, labels)
        shown = _Shown.of(data, self.seed)
        findings = _diagnosed(model, shown, draft)
        if self.merging:
            count = "auto" if self.kind.merge_to is None else self.kind.merge_to
            model = gaussmix.merge(model, shown.X, n_clusters=count)
        model.save(draft / "model.json")
        gathering = _Others(opened, schema.left_out, len(shown.X.cells))
        with self._writer(opened, data.X, model, draft) as writer:
            sizes, crossed, row_names, places = self._label(
                data, model, writer, shown, gathering, classes
            )
        others = gathering.frame()
        needed = schema.positions("covariate", "predictor", "response")
        if lacking := int((gaps := np.isnan(data.X.cells[:, needed])).any(axis=1).sum()):
            what = listed([schema.names[j] for j in np.compress(gaps.any(axis=0), needed)])
            opened.table.note(f"Left {counted(lacking, 'row')} out of the fit, for lack of {what}.")
        if self.results.format == "mat" and any(column.codes for column in schema.columns):
            opened.table.note("model.mat has no missing codes; blank them in the rows for it.")
        said = table_summary.about(opened.table, data.X)
        said |= summary.about_model(model, selection, findings)
        if not schema.plain:
            weights = np.ones(len(places)) if shown.weights is None else shown.weights
            numbers = [-1 if name == "noise" else int(name) for name in said["clusters"]]
            rows = Grouped(np.array([*numbers, -1])[places], weights, numbers)
            unused = rows.of_others(others, schema.left_out)
            said |= summary.about_rows(rows.of_cells(*shown.X), unused)
        said |= {"sizes": sizes[:-1], "strays": sizes[-1]}
        said |= {"cluster_names": classes} if classes else {}
        tables = {}
        if self.tabulates:
            distal = data.outcomes and Table(data.outcomes.schema, data.outcomes.cells[shown.picks])
            given_rows = shown.X, shown.weights, distal, self.results.bootstrap or 0
            paper.save(tables := paper.tables_of(model, selection, *given_rows), draft)
            said["tables"] = {name: table.to_dict("records") for name, table in tables.items()}
        true_classes = None
        if truth:
            said["truth"] = summary.about_truth(truth.column, truth.names, crossed)
            called = np.array([*truth.names, None], object)
            true_classes = pd.Series(called[truth.codes[shown.picks]], name=truth.column)
        title = Path(opened.table.source).name
        if len(places) < n:
            sample = f"a sample of {len(places):,} of the {n:,} rows"
            said["table_notes"].append(f"The diagnosis and the report describe {sample}.")
            title += f": {sample}"
        if not self.results.no_report:
            gaussmix.report(
                model,
                shown.X,
                selection=selection,
                findings=findings,
                sample_weight=shown.weights,
                title=title,
                command=command,
                others=others,
                truth=true_classes,
                row_names=row_names,
                tables=tables,
            ).save(draft / "report.html")
        self._draw(model, shown, selection, draft, film)
        files = sorted(path.name for path in draft.iterdir())
        return said | {"files": files + ([str(self.results.animate)] if film else [])}
