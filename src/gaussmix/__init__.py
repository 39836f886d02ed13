"""Gaussian mixture models: the right answer by default, on SIMD kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.6.1"

# Loaded on first use, so that `import gaussmix` does not wait for Numba and scikit-learn.
_HOMES = {
    "AutoencoderMixture": "estimators.autoencoder",
    "BackgroundSubtractor": "video.subtractor",
    "BayesianGaussianMixture": "estimators.bayesian",
    "FactorMixture": "estimators.factor",
    "GMMHMM": "estimators.hmm",
    "GaussianMixture": "estimators.gaussian",
    "Mixture": "distribution",
    "MixtureAnomalyDetector": "estimators.anomaly",
    "MixtureClassifier": "estimators.classifier",
    "MixtureClustering": "estimators.clustering",
    "MixtureImputer": "estimators.imputer",
    "RegressionMixture": "estimators.regression",
    "Stream": "data.stream",
    "StudentMixture": "estimators.student",
    "TableMixture": "estimators.table",
    "bootstrap": "resampling",
    "bootstrap_test": "resampling",
    "class_profiles": "inference",
    "compare_outcomes": "inference",
    "diagnose": "diagnosis",
    "load": "io.models",
    "merge": "estimators.merged",
    "quantize": "image.palette",
    "report": "reporting",
    "segment": "image.segmentation",
    "select": "selection",
}
__all__ = [*_HOMES, "plot"]

if TYPE_CHECKING:
    from gaussmix import plot as plot
    from gaussmix.data.stream import Stream as Stream
    from gaussmix.diagnosis import diagnose as diagnose
    from gaussmix.distribution import Mixture as Mixture
    from gaussmix.estimators.anomaly import MixtureAnomalyDetector as MixtureAnomalyDetector
    from gaussmix.estimators.autoencoder import AutoencoderMixture as AutoencoderMixture
    from gaussmix.estimators.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from gaussmix.estimators.classifier import MixtureClassifier as MixtureClassifier
    from gaussmix.estimators.clustering import MixtureClustering as MixtureClustering
    from gaussmix.estimators.factor import FactorMixture as FactorMixture
    from gaussmix.estimators.gaussian import GaussianMixture as GaussianMixture
    from gaussmix.estimators.hmm import GMMHMM as GMMHMM
    from gaussmix.estimators.imputer import MixtureImputer as MixtureImputer
    from gaussmix.estimators.merged import merge as merge
    from gaussmix.estimators.regression import RegressionMixture as RegressionMixture
    from gaussmix.estimators.student import StudentMixture as StudentMixture
    from gaussmix.estimators.table import TableMixture as TableMixture
    from gaussmix.image.palette import quantize as quantize
    from gaussmix.image.segmentation import segment as segment
    from gaussmix.inference import class_profiles as class_profiles
    from gaussmix.inference import compare_outcomes as compare_outcomes
    from gaussmix.io.models import load as load
    from gaussmix.reporting import report as report
    from gaussmix.resampling import bootstrap as bootstrap
    from gaussmix.resampling import bootstrap_test as bootstrap_test
    from gaussmix.selection import select as select
    from gaussmix.video.subtractor import BackgroundSubtractor as BackgroundSubtractor


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("gaussmix.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'gaussmix' has no attribute {name!r}")
    if _HOMES[name].startswith("estimators."):
        import_module("gaussmix.kernels.precompile").start_if_new()
    value = globals()[name] = getattr(import_module(f"gaussmix.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
