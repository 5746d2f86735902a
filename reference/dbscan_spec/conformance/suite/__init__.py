"""The test cases that ``conform`` runs against an implementation.

The modules, in reading order:

    family      families of cases, their registry, and the reproducible random generator
    layouts     geometric building blocks, and the conversion of a layout to each metric
    builders    one builder function for each family
    generation  the default suite and the fuzz cases
    selection   selection by id or file, and cases built from the user's data
"""

from dbscan_spec.conformance.suite.generation import (
    default_cases,
    generate_fuzz_cases,
    list_families,
)

__all__ = ["default_cases", "generate_fuzz_cases", "list_families"]
