"""The builders of generated cases. Importing this package registers their families, in order.

The first paragraph of a registered builder's docstring is data: it names the bugs that the family
detects, and each case stores it as ``catches``. A case also depends on the order of its builder's
random draws.
"""

from dbscan_spec.conformance.suite.builders import (  # noqa: F401
    cosine,
    definitions,
    haversine,
    large_inputs,
    numerics,
    optional_features,
    ties,
)
