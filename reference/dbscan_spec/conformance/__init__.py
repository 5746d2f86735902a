"""The conformance suite, which tests an implementation of DBSCAN against the specification.

``run`` coordinates three subpackages that do not import each other:

- ``suite`` generates the cases.
- ``runners`` runs a function or a program on a case, and returns its reply.
- ``triage`` groups the failed cases by bug, and shrinks a counterexample for each group.

They share the data types in ``case``, ``options``, ``reply``, ``outcomes`` and ``failure``.
``executor`` runs one case, ``known_failures`` recognises expected failures, ``mistakes`` simulates
common bugs, and ``report`` and ``junit`` format the result. ``adapters`` declares well-known
packages; its import path is fixed, because printed reproductions import it.
"""

from dbscan_spec.conformance.failure import Failure
from dbscan_spec.conformance.mistakes import Mistake
from dbscan_spec.conformance.reply import Unsupported
from dbscan_spec.conformance.report import Report
from dbscan_spec.conformance.run import conform
from dbscan_spec.conformance.runners.worker import load

__all__ = ["Failure", "Mistake", "Report", "Unsupported", "conform", "load"]
