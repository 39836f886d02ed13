"""The libraries of the `medical` extra, which are imported only when a scan needs them."""

from importlib import import_module
from typing import Any


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'NIfTI and DICOM need an extra: pip install "gaussmix[medical]".'
        ) from None
