"""Mutation testing: ``tox -e mutate``, or ``tox -e mutate -- definitions`` for one package.

Each package runs the tests in the directory of the same name. The run fails if a mutant survives
that ``equivalent.toml`` does not explain.
"""

import argparse
import ast
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from os.path import commonprefix
from pathlib import Path

ROOT = Path(__file__).parents[3]
STAGE = ROOT / "build" / "mutation"
PACKAGES = ("definitions", "floats", "rounding", "metrics", "verdict")

SETTINGS = """
[tool.mutmut]
source_paths = ["src"]
only_mutate = {modules}
also_copy = ["tests"]
timeout_multiplier = 4.0

[tool.pytest.ini_options]
testpaths = ["tests"]
addopts = "--import-mode=importlib -p no:hypothesispytest"
markers = ["rule"]
"""


class Undecorate(ast.NodeTransformer):
    """mutmut skips decorated functions, so ``@property def f`` becomes ``f = property(f)``."""

    def visit_FunctionDef(self, node):
        names = [ast.unparse(decorator) for decorator in node.decorator_list]
        if names not in (["property"], ["cached_property"]):
            return node
        node.decorator_list = []
        return [node, *ast.parse(f"{node.name} = {names[0]}({node.name})").body]


def copy_sources(packages):
    shutil.rmtree(STAGE, ignore_errors=True)
    source, no_caches = STAGE / "src" / "dbscan_spec", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "reference" / "dbscan_spec", source, ignore=no_caches)
    shutil.copytree(ROOT / "spec", source / "spec")
    modules = []
    for name in packages:
        shutil.copytree(ROOT / "oracle_tests" / name, STAGE / "tests" / name, ignore=no_caches)
        modules += [*source.glob(f"{name}.py"), *source.glob(f"{name}/**/*.py")]
    if "verdict" in packages:  # The tests of verdict also cover the rules that it applies.
        modules.append(source / "clustering" / "rules.py")
    for module in modules:
        tree = Undecorate().visit(ast.parse(module.read_bytes()))
        module.write_text(ast.unparse(tree), encoding="utf-8")
    paths = [module.relative_to(STAGE).as_posix() for module in modules]
    (STAGE / "pyproject.toml").write_text(SETTINGS.format(modules=paths))


def run_mutmut(*arguments):
    command = [sys.executable, "-m", "mutmut", *arguments]
    return subprocess.check_output(command, cwd=STAGE, text=True)


def describe(mutant):
    """Format ``mutant`` as its function and change with context, such as ``is_core: >= → >``."""
    module, _, function = re.split(r"(\.x_|\.xǁ)", mutant.rpartition("__mutmut")[0])
    with chdir(STAGE):
        from mutmut.mutation.diff_apply import get_diff_for_mutant

        diff = get_diff_for_mutant(mutant, path=f"src/{module.replace('.', '/')}.py")
    lines = diff.splitlines()[2:]
    before, after = (" ".join(x[1:] for x in lines if x[0] == sign).split() for sign in "-+")
    start = len(commonprefix([before, after]))  # noqa: RUF071
    end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))  # noqa: RUF071
    old, new = (
        " ".join(words[max(start - 1, 0) : len(words) - end + 1]) for words in (before, after)
    )
    return f"{function.replace('ǁ', '.')}: {old} → {new}"


def report(packages):
    results = (
        line.strip().split(": ") for line in run_mutmut("results", "--all", "true").splitlines()
    )
    outcomes = dict(results)
    survivors = [
        describe(m) for m, outcome in outcomes.items() if outcome not in ("killed", "timeout")
    ]
    groups = tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text("utf-8"))
    explained = {m for name in packages for group in groups.get(name, ()) for m in group["mutants"]}
    unexplained = [mutant for mutant in survivors if mutant not in explained]
    stale = sorted(explained.difference(survivors))
    for status, mutants in (("survived", unexplained), ("stale", stale)):
        for mutant in mutants:
            print(f"{status}: {mutant}")
    print(
        f"{len(outcomes)} mutants: {len(outcomes) - len(survivors)} killed, "
        f"{len(survivors) - len(unexplained)} equivalent, {len(unexplained)} unexplained"
    )
    return 1 if unexplained or stale else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m oracle_tests.tools.mutation", description=__doc__
    )
    parser.add_argument("packages", nargs="*", help=f"the default is {' '.join(PACKAGES)}")
    parser.add_argument("--workers", type=int, help="the default is one for each core")
    options = parser.parse_args()
    packages = list(dict.fromkeys(options.packages or PACKAGES))
    if unknown := [name for name in packages if name not in PACKAGES]:
        parser.error(f"unknown package {unknown[0]!r}: choose from {', '.join(PACKAGES)}")
    copy_sources(packages)
    run_mutmut("run", *([f"--max-children={options.workers}"] if options.workers else []))
    sys.exit(report(packages))
