"""Puts the report's parts into its template."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import jinja2
import pandas as pd

import gaussmix
from gaussmix import wording
from gaussmix.data.schema import Table
from gaussmix.estimates import as_texts
from gaussmix.inference import read_outcomes
from gaussmix.plot.colours import colour
from gaussmix.plot.dots import present
from gaussmix.plot.scene import Scene
from gaussmix.portraits import portray
from gaussmix.reporting import checks, columns, groups, method, overview, pictures, rows
from gaussmix.storage.atomic import replacing

_MOST_OTHERS = 24


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `report`. A notebook shows it in place.

    Attributes
    ----------
    html : str
        One page, which needs no other file, no script and no network.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page."""
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8", newline="\n")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        look = "width:100%;height:48rem;border:1px solid #dfe3e8"
        page = html.escape(self.html)
        return f'<iframe title="gaussmix report" style="{look}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return "<gaussmix report; write it with .save('report.html')>"


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gaussmix", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # folding constants costs more than the one rendering saves
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "colour": colour,
        "count": wording.count,
        "percent": wording.percent,
        "short": lambda text, most=120: wording.shorten(str(text), most),
    }
    return pages.get_template("report.html")


def report(
    model: Any,
    X: Any,
    *,
    selection: Any = None,
    findings: Sequence[Any] | Literal[False] | None = None,
    sample_weight: Any = None,
    title: str | None = None,
    command: str | None = None,
    left_out: Mapping[Any, str] | None = None,
    others: Any = None,
    outcomes: Any = None,
    truth: Any = None,
    row_names: Any = None,
    tables: Mapping[str, pd.DataFrame] | None = None,
) -> Report:
    """Describe a fit in plain words and pictures, as one HTML page.

    Parameters
    ----------
    model : a fitted mixture of any kind
    X : array or DataFrame of shape (n, d)
    selection : Selection, optional
        From `gaussmix.select`, to show why this number of clusters was chosen, or to compare with.
    findings : list of Finding or False, optional
        By default, those of `gaussmix.diagnose`. False skips the checks, and the page says so.
    sample_weight : array of shape (n,), optional
    title : str, optional
    command : str, optional
        What reproduces the fit; by default, the model's options as Python.
    left_out : dict, optional
        The reason for each column that was not used, by its name. A `TableMixture` knows these.
    others : DataFrame, optional
        Further columns to describe the clusters by, indexed by the rows' positions in X. By
        default, those of X that the model does not use.
    outcomes : Series or DataFrame, optional
        Columns such as churn, with a row for each of X's, to show by cluster near the top.
    truth : Series or array of shape (n,), optional
        Known classes, to compare with the clusters. Missing ones are skipped.
    row_names : Series or array of shape (n,), optional
        What to call each row; by default, its number. Names and keys are shown only if given here.
    tables : dict of DataFrame, optional
        Tables of estimates to show, by their headings.

    Examples
    --------
    >>> import gaussmix
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris(as_frame=True).data
    >>> "3 clusters" in gaussmix.report(gaussmix.GaussianMixture(3).fit(X), X).html
    True
    """
    scene = Scene(model, X, sample_weight)
    agreement = None if truth is None else rows.agreement(scene, truth)
    names = rows.naming(scene, row_names)
    if findings is None:
        findings = gaussmix.diagnose(model, scene.input(), sample_weight=sample_weight)
    schema = scene.mixture.schema_
    left_out = left_out or schema.left_out
    if others is None and isinstance(X, pd.DataFrame) and hasattr(model, "feature_names_in_"):
        others = X.loc[:, ~X.columns.isin(schema.sources)].reset_index(drop=True)
    others = None if others is None else others.iloc[:, :_MOST_OTHERS]
    if not scene.schema:
        schema = schema.renamed(dict(zip(schema.sources, scene.names, strict=False)))
    table = Table(replace(schema, left_out=left_out), scene.cells)
    outcomes = None if outcomes is None else read_outcomes(outcomes)
    portraits = portray(model, table, scene.labels, scene.weights, others, outcomes)
    profiles = [own for own in portraits.others if not (agreement and own.name == agreement.name)]
    panels, kinds = columns.telling(scene, portraits), [each.kind for each in findings or ()]
    # The overview itself speaks of the groups' stability.
    told = ("unstable", "no_groups") * scene.has_tree
    page = _template().render(
        title=title or "Clusters in your data",
        version=gaussmix.__version__,
        labels=present(scene),
        called=scene.called,
        named=bool(model.cluster_names_),
        weighted=scene.weighted,
        overview=overview.overview(scene, {*kinds}),
        cards=overview.cards(scene, portraits),
        outcomes=[each for own in portraits.outcomes for each in columns.outcomes(scene, own)],
        panels=panels,
        hidden=len(portraits.telling) - len(panels),
        others=[columns.panel(scene, profile) for profile in profiles],
        pictures=pictures.draw(scene, selection),
        choice=groups.choice(model) if scene.has_tree else method.choice(scene, selection),
        checks=[
            checks.explain(scene, own, names) for own in findings or () if own.kind not in told
        ],
        alarming=bool({*kinds} - {*told, "strays"}),
        clean=findings is not False and not kinds,
        checked=findings is not False,
        agreement=agreement,
        doubts=rows.least_sure(scene, portraits.columns, names),
        tables={name: as_texts(table) for name, table in (tables or {}).items()},
        facts=method.facts(scene),
        left_out=list(left_out.items()),
        command=command or method.python_call(scene),
    )
    # A file name that is not valid text arrives with surrogates, which UTF-8 cannot hold.
    return Report(page.encode(errors="replace").decode())
