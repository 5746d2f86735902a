"""Validation of a labelling against the rules of DBSCAN.

In reading order:

- ``dialects``: named deviations from the definitions, which transform the problem.
- ``evaluation``: applies :mod:`dbscan_spec.clustering.rules` to compute a status.
- ``witnesses``: a message for each violation.
- ``stored_answer``: re-evaluates an answer under other declarations.
- ``diagnosis``: searches for the declarations under which an answer passes.
- ``eps_search``: searches for an ε at which an answer passes.
- ``judgement``: the :class:`Verdict`, which reports all of the above.
- ``comparison``: classifies the differences between two labellings.
- ``parameters``: finds every ``min_pts`` and ε under which a labelling is valid.
"""

from dbscan_spec.verdict.comparison import Comparison, compare_answers
from dbscan_spec.verdict.dialects import (
    DIALECTS,
    Explanation,
    apply_dialects,
    iter_dialect_combinations,
    parse_dialects,
)
from dbscan_spec.verdict.evaluation import Evaluation, Status, create_evaluation
from dbscan_spec.verdict.judgement import Remedy, Verdict, compute_verdict
from dbscan_spec.verdict.stored_answer import StoredAnswer
from dbscan_spec.verdict.witnesses import Violation

__all__ = [
    "DIALECTS",
    "Comparison",
    "Evaluation",
    "Explanation",
    "Remedy",
    "Status",
    "StoredAnswer",
    "Verdict",
    "Violation",
    "apply_dialects",
    "compare_answers",
    "compute_verdict",
    "create_evaluation",
    "iter_dialect_combinations",
    "parse_dialects",
]
