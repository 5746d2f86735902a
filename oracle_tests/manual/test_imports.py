import subprocess
import sys


def test_small_work_loads_no_heavy_library():
    script = """
import sys
from dbscan_spec import Unsupported, check, cluster, compare, conform
points = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
str(check(points, [0] * 5, 0.6, 3)), cluster(points, 0.6, 3).predict(points)
print(sorted({"numba", "sklearn", "matplotlib", "scipy", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_definitions_load_only_the_standard_library():
    script = """
import sys
before = set(sys.modules)
import dbscan_spec.definitions
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
# The build generates this module of the standard library, and does not list it.
print(packages - sys.stdlib_module_names - {"_missing_stdlib_info"})
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() == "{'dbscan_spec'}"
