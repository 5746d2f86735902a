"""Grade a directory of students' DBSCAN implementations.

``submissions`` creates the runners for a file, ``sandbox`` and ``confinement`` restrict their
processes, and ``grader`` runs the questions in ``rubric``. Validating labels and diagnosing
mistakes are delegated to ``conformance``; ``cli.grade`` formats the results.
"""
