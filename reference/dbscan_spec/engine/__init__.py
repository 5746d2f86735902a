"""Exact neighbour searches that reproduce the definitions on large inputs.

Only :mod:`.tree` imports Numba. The modules, in reading order:

    values              the input as float64, with bounds on the conversion error
    sparse              packed storage for rows that are mostly zeros
    params              the record of thresholds and constants that describes a relation
    extended_precision  double-double arithmetic for *borderline* pairs, which are near ε
    embeddings/         each metric as coordinates under a norm, with error bounds
    predicates          thresholds around ε, and the exact test of whether pairs are related
    weights             the exact test of whether a sum of weights reaches min_pts
    search              the base class of both backends, and its result cache
    pair_list/          the backend that lists neighbouring pairs, in NumPy
    tree/               the backend that traverses a bounding-box tree, in Numba
    backend_selection   the cost model that chooses a backend
    parallel            worker threads and the BLAS thread limit
"""
