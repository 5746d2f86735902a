from my_dbscan import dbscan

from dbscan_spec.testing import conformance_test

test_conformance = conformance_test(dbscan)
