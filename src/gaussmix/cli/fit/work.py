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
from gaussmix.checks import check_number
from gaussmix.cli import complain, outputs
from gaussmix.cli.fit import paper
from gaussmix.cli.tables import any_kind, labelling, mixtures, modelling, summary
from gaussmix.cli.tables.model_options import Grid, Knowledge, ModelKind
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import ROW_FORMATS, OpenTable
from gaussmix.data.cells import as_text
from gaussmix.estimators.frames.reading import Encoded
from gaussmix.estimators.joined import mixture_of
from gaussmix.io.tables import writing
from gaussmix.io.tables.measurements import Classes, Measurements
from gaussmix.io.tables.table import Piece
from gaussmix.kernels.compile import Array
from gaussmix.limits import MAT_VARIABLE_BYTES, TABLE_COMPONENTS
from gaussmix.profiles import Grouped
from gaussmix.storage import matlab

if TYPE_CHECKING:
    from gaussmix.cli.fit.command import Results, Roles, Scale

# A table that is mapped from disk is merged, diagnosed and drawn from this many cells.
SAMPLE_CELLS = 2_000_000
_NAMED_ROWS = 100_000  # above this, the report knows rows by number and not by identifier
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

    def write(self, rows: Piece, values: Array, added: Mapping[str, Array]) -> None:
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
    cells: Array
    X: Any  # the same, as the model takes them
    weights: Array | None

    @classmethod
    def of(cls, model: Any, cells: Array, weights: Array | None, seed: int) -> "_Shown":
        picks: Any = slice(None)
        wanted = max(SAMPLE_CELLS // cells.shape[1], 1000)
        if isinstance(cells, np.memmap) and len(cells) > wanted:
            picks = np.unique(np.random.default_rng(seed).integers(len(cells), size=wanted))
        cells, weights = np.asarray(cells[picks]), None if weights is None else weights[picks]
        return cls(picks, cells, model.as_input(cells), weights)

    def within(self, start: int, stop: int) -> Any:
        if isinstance(self.picks, slice):
            return self.picks
        return self.picks[slice(*np.searchsorted(self.picks, [start, stop]))] - start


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
        roles, resamples = self.roles, self.results.bootstrap
        check_number("--bootstrap", 1 if resamples is None else resamples, 1, whole=True)
        asked = bool(roles.covariates or roles.outcomes or roles.response or resamples)
        self.plan = modelling.plan(
            *choices, self.seed, self.threads, numeric, not asked, bool(roles.response)
        )
        self.tabulates = asked or isinstance(self.plan.estimator, gaussmix.TableMixture)
        if (roles.covariates or roles.outcomes) and (
            self.plan.finds_groups or not self.plan.any_kind
        ):
            raise ValueError(f"--covariates and --outcomes do not work with {self.plan.flag}.")
        if not self.plan.any_kind:
            self.plan.set(kinds=list(self.choosing.kinds), real=list(self.choosing.real))
        self.plan.set(device=self.scale.device)
        self.merging = self.kind.merge or self.kind.merge_to is not None
        if self.scale.device and self.scale.scheduler:
            raise ValueError("--device does not work with --scheduler.")
        others = {"merge": self.merging, "device": self.scale.device}
        for flag, given in (others | {"scheduler": self.scale.scheduler}).items():
            if given and self.knowledge.known:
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

    def _fit(
        self, opened: OpenTable, data: Measurements, encoded: Encoded | None, labels: Array | None
    ) -> tuple[Any, Any]:
        if encoded:
            self.plan.set(**any_kind.options_for(opened, self.choosing))
        else:
            fixed = modelling.fixed_options(self.knowledge, len(data.names))
            self.plan.set(log_columns=opened.logs(self.choosing, data), **fixed)
        X: Any = encoded.cells if encoded else data.values
        weights = data.weights
        cluster: Any = nullcontext()
        if self.scale.scheduler:
            from gaussmix.cli.fit.scheduler import connected

            cluster = connected(self.scale.scheduler, X)
        with cluster as spread:
            if spread:
                X, weights = spread(X), None if weights is None else spread(weights)
            elif not encoded and (not isinstance(X, np.memmap) or X.size <= SAMPLE_CELLS):
                X = pd.DataFrame(X, columns=data.names, copy=False)
            X = encoded._replace(cells=X) if encoded else X
            model, selection = self.plan.fit(X, weights, labels, self.scale.checkpoint)
        for each in [] if encoded else [model, *getattr(model, "alternatives_", [])]:
            each.feature_names_in_ = np.array(data.names, object)
            each.missing_words = tuple(opened.hints.missing)
        return model, selection

    def _classes(
        self, opened: OpenTable, data: Measurements, name: str | None, flag: str
    ) -> Classes | None:
        if not name:
            return None
        classes = data.classes[opened.table.position(name, flag)]
        if not 0 < len(classes.names) <= TABLE_COMPONENTS:
            raise ValueError(f"{flag}: {name} has {len(classes.names):,} classes.")
        return classes

    def _writer(self, opened: OpenTable, data: Measurements, model: Any, draft: Path) -> Any:
        form, path = self._form(opened), draft / self._labels_name(opened)
        if form == "mat":
            return closing(_MatWriter(model, path, len(data.values)))
        return writing.open_writer(path, form, opened.table, data.positions, opened.files[0])

    def _label(
        self,
        opened: OpenTable,
        data: Measurements,
        cells: Array,
        model: Any,
        draft: Path,
        shown: _Shown,
        others: any_kind.Others,
        truth: Classes | None,
        classes: Sequence[str],
    ) -> tuple[Array, Array, pd.Series, Array]:
        """Write the labels. Return the sizes, the cross-table, and `shown`'s names and clusters."""
        table, n, k = opened.table, len(data.values), len(mixtures.cluster_names(model))
        k += 1  # the last is for rows that fit no cluster
        sizes, crossed = np.zeros(k, int), np.zeros((len(truth.names) + 1 if truth else 1, k))
        key, numbers, keys, done = data.key if n <= _NAMED_ROWS else None, [], [], 0
        places = []
        with self._writer(opened, data, model, draft) as writer:
            for rows, best, _ in labelling.label(
                model, table, any_kind.beside(data.pieces(table), cells), writer, n, classes
            ):
                span = slice(done, done := done + len(rows))
                sizes += np.bincount(best, minlength=k)
                others.add(rows, shown.within(span.start, span.stop))
                if truth:
                    weights = 1 if data.weights is None else data.weights[span]
                    np.add.at(crossed, (truth.codes[span], best), weights)
                places.append(best[shown.within(span.start, span.stop)])
                numbers.append(rows.numbers[shown.within(span.start, span.stop)])
                keys += [] if key is None else [as_text(row[key]) for row in rows.cells()]
        names = pd.Series(np.concatenate(numbers), name="row")
        if key is not None and len({*keys}) == n:
            names = pd.Series(np.array(keys, object)[shown.picks], name=table.names[key])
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
        roles, known = self.roles, self.knowledge.known
        covariates, outcomes, response = (
            [opened.table.names[j] for j in opened.table.positions(names, flag)]
            for names, flag in [
                (roles.covariates, "--covariates"),
                (roles.outcomes, "--outcomes"),
                ([roles.response] if roles.response else [], "--response"),
            ]
        )
        if both := {*covariates} & {*outcomes}:
            raise ValueError(f"{min(both)} cannot be both a covariate and an outcome.")
        keep = [*map(opened.table.names.index, covariates + outcomes + response)]
        data = opened.measure(
            self.choosing,
            self.plan.any_kind,
            keep,
            weight=roles.weight,
            truth=roles.truth,
            known=known,
        )
        truth = self._classes(opened, data, roles.truth, "--truth")
        given = self._classes(opened, data, known, "--known")
        labels, classes = modelling.known_labels(given) if given else (None, [])
        encoded = (
            any_kind.encoded(
                opened, self.choosing, data, self.plan.finds_groups, covariates + outcomes
            )
            if self.plan.any_kind
            else None
        )
        distal = None
        if encoded and outcomes:
            encoded, distal = paper.apart(encoded, outcomes)
            data.left_out = dict(encoded.schema.left_out)
        self.plan.set(
            covariates=covariates, response=data.names.index(response[0]) if response else None
        )
        cells = encoded.cells if encoded else data.values
        model, selection = self._fit(opened, data, encoded, labels)
        shown = _Shown.of(mixture_of(model), cells, data.weights, self.seed)
        findings = _diagnosed(model, shown, draft)
        if self.merging:
            count = "auto" if self.kind.merge_to is None else self.kind.merge_to
            model = gaussmix.merge(model, shown.X, n_clusters=count)
        model.save(draft / "model.json")
        others = any_kind.Others(opened, data.left_out, len(shown.cells))
        sizes, crossed, row_names, places = self._label(
            opened, data, cells, model, draft, shown, others, truth, classes
        )
        said = summary.about_table(opened.table, data, encoded)
        said |= summary.about_model(model, selection, findings)
        if encoded:
            weights = np.ones(len(shown.cells)) if shown.weights is None else shown.weights
            numbers = [-1 if name == "noise" else int(name) for name in said["clusters"]]
            rows = Grouped(np.array([*numbers, -1])[places], weights, numbers)
            own = rows.of_cells(encoded.schema, shown.cells)
            said |= summary.about_rows(own, rows.of_others(others.frame(), data.left_out))
        said |= {"sizes": sizes[:-1], "strays": sizes[-1]} | (
            {"cluster_names": classes} if classes else {}
        )
        tables = {}
        if self.tabulates:
            distal = None if distal is None else distal.iloc[shown.picks]
            given_rows = shown.X, shown.weights, distal, self.results.bootstrap or 0
            paper.save(tables := paper.tables_of(model, selection, *given_rows), draft)
            said["tables"] = {name: table.to_dict("records") for name, table in tables.items()}
        true_classes = None
        if truth and roles.truth:
            column = opened.table.names[opened.table.position(roles.truth, "--truth")]
            said["truth"] = summary.about_truth(column, truth.names, crossed)
            called = np.array([*truth.names, None], object)
            true_classes = pd.Series(called[truth.codes[shown.picks]], name=column)
        title = Path(opened.table.source).name
        if len(shown.cells) < len(data.values):
            sample = f"a sample of {len(shown.cells):,} of the {len(data.values):,} rows"
            opened.table.note(f"The diagnosis and the report describe {sample}.")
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
                left_out=data.left_out,
                others=others.frame(),
                truth=true_classes,
                row_names=row_names,
                tables=tables,
            ).save(draft / "report.html")
        self._draw(model, shown, selection, draft, film)
        files = sorted(path.name for path in draft.iterdir())
        return said | {"files": files + ([str(self.results.animate)] if film else [])}
