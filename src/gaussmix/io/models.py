"""Model files: versioned JSON, described in docs/model-format.md. Loading runs no code."""

import json
import zipfile
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import gaussmix
from gaussmix.estimators.saving import Saveable, State
from gaussmix.limits import MODEL_FILE_BYTES
from gaussmix.storage.atomic import replacing

FORMAT, VERSION = "gaussmix-model", 1
# The only classes that a file can name, and their modules.
KINDS = {
    "GaussianMixture": "estimators.gaussian",
    "StudentMixture": "estimators.student",
    "BayesianGaussianMixture": "estimators.bayesian",
    "FactorMixture": "estimators.factor",
    "MergedMixture": "estimators.merged",
    "MixtureAnomalyDetector": "estimators.anomaly",
    "MixtureClassifier": "estimators.classifier",
    "GMMHMM": "estimators.hmm",
    "ImageMixture": "image.model",
}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise ValueError(f"A model file cannot hold an option of type {type(value).__name__}.")


def _kind(model: Saveable) -> str:
    for ancestor in type(model).__mro__:
        if ancestor.__name__ in KINDS and ancestor.__module__.startswith("gaussmix."):
            return ancestor.__name__
    raise ValueError(f"A model file cannot hold a {type(model).__name__}.")


def _is_matlab(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".mat"


def save(model: Saveable, path: str | PathLike[str]) -> None:
    if _is_matlab(path):
        return import_module("gaussmix.io.matlab").save_model(model, path)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": gaussmix.__version__,
        "kind": _kind(model),
        "options": model._options(),
        "fitted": model._state(),
    }
    # Python writes the shortest digits that read back as the same float.
    text = json.dumps(document, default=_plain, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote. Raises `ValueError` for any other file."""
    if Path(path).stat().st_size > MODEL_FILE_BYTES:
        raise ValueError(f"{path} is larger than a model file may be ({MODEL_FILE_BYTES:,} bytes).")
    if _is_matlab(path):
        return import_module("gaussmix.io.matlab").load_model(path)
    if zipfile.is_zipfile(path):
        return import_module("gaussmix.io.background_state").load_state(path)
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is not a gaussmix model: it is cut short, or not JSON.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a gaussmix model.")
    version, kind = document.get("version"), document.get("kind")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} is in a newer format (version {version}); upgrade gaussmix.")
    if isinstance(kind, str) and kind not in KINDS:
        raise ValueError(f"{path} holds an unknown kind of model, {kind!r:.60}; upgrade gaussmix.")
    try:
        state = State(document)
        if state.count("version") != VERSION:
            raise ValueError("its version is not valid")
        kind = state.get("kind", str)
        return state.rebuild(getattr(import_module(f"gaussmix.{KINDS[kind]}"), kind))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None
