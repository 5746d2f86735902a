"""Validation of user input, and its conversion to a :class:`Problem` and a :class:`Labelling`."""

from dbscan_spec.inputs.arrays import Ints, Mask, Numbers, PointsLike
from dbscan_spec.inputs.labels import Labelling, read_labelling
from dbscan_spec.inputs.problem import Dataset, Problem, read_accuracy, read_precision, read_problem

__all__ = [
    "Dataset",
    "Ints",
    "Labelling",
    "Mask",
    "Numbers",
    "PointsLike",
    "Problem",
    "read_accuracy",
    "read_labelling",
    "read_precision",
    "read_problem",
]
