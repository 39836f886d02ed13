"""The families that a model's parts can be. Every part listed here runs the conformance tests."""

from gaussmix.model.part import Part
from gaussmix.model.parts import censored, discrete, factor, gaussian, student, variational

PARTS: dict[str, type[Part]] = {
    "gaussian": gaussian.Gaussian,
    "student": student.Student,
    "variational": variational.Variational,
    "factor": factor.Factor,
    "censored": censored.Censored,
    "discrete": discrete.Discrete,
}
