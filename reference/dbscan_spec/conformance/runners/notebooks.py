"""Execute only the top-level statements of a notebook or script that can affect one name."""

import __future__

import ast
import builtins
import inspect
import json
import linecache
import re
import symtable
import sys
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import FrameType
lazy import asyncio

lazy from IPython.core.inputtransformer2 import TransformerManager

#: Magics that execute their Python argument in the enclosing namespace.
_INLINE_MAGICS = ("time", "capture", "prun")
#: Magics that define names or settings, and have no Python equivalent here.
_UNSUPPORTED_MAGICS = ("run", "pylab", "store", "cython", "env", "set_env")
_MAGIC_OPTIONS = re.compile(r"^(\s*(-[nrpls] *\w+|--?[a-z-]+)(?!\S))*")

_DBSCAN_NAME_PATTERN = re.compile("dbscan", re.IGNORECASE)
_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITION_NODES = (*_FUNCTION_NODES, ast.ClassDef)
_IMPORT_NODES = (ast.Import, ast.ImportFrom)
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
#: A statement that calls one of these can bind any global.
_DYNAMIC_BINDERS = {"globals", "exec", "get_ipython"}
_IO_FUNCTIONS = {"open", "input", "print"}
_MUTABLE_EXPRESSIONS = (ast.Name, ast.List, ast.Dict, ast.Set)

type Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

#: Messages about setup code that failed or was skipped in this process, which may cause failures.
setup_errors: list[str] = []


def read_cells(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the display name and the source of each code cell. A script is one cell."""
    if path.suffix == ".py":
        yield path.name, decode_source(path.read_bytes())
        return
    try:
        cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
        sources = ["".join(cell["source"]) for cell in cells]
    except ValueError, LookupError, TypeError:
        raise ValueError(f"{path.name} is not a Jupyter notebook") from None
    for number, source in enumerate(sources, 1):
        yield f"{path.name}, code cell {number}", source


def parse_cell(cell: str, source: str, first_line: int = 1) -> list[ast.stmt]:
    """Return the statements of a cell from :func:`read_cells`, with IPython's syntax expanded."""
    if cell.endswith(".py"):
        return ast.parse(source, cell).body
    # IPython strips leading blank lines. Restore them, so that tracebacks have the right lines.
    offset = first_line - 1 + source.removesuffix(source.lstrip()).count("\n")
    python = TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]
    module = ast.parse("\n" * offset + python, cell)
    _MagicExpander(cell).visit(module)
    return ast.fix_missing_locations(module).body


class _MagicExpander(ast.NodeTransformer):
    """Replace ``get_ipython().method(...)`` calls with the Python code that they execute.

    Shell escapes and other magics become ``pass``. A call remains if its result is assigned or
    its magic is unsupported; it cannot execute, because ``get_ipython`` is never defined.
    """

    def __init__(self, cell: str) -> None:
        self._cell = cell

    def _expand_call(self, call: ast.expr) -> list[ast.stmt] | None:
        """Return the statements that replace ``call``, or None to leave it unchanged."""
        match call:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
                strings = [str(a.value) for a in arguments if isinstance(a, ast.Constant)]
            case _:
                return None
        magic, *sources = strings if method.endswith("_magic") and strings else [""]
        if magic in _UNSUPPORTED_MAGICS:
            return None
        body: list[ast.stmt] = []
        if magic in (*_INLINE_MAGICS, "timeit"):
            for index, source in enumerate(sources):
                if index or magic != "capture":  # The line argument of %%capture is not code.
                    code = source if index else _MAGIC_OPTIONS.sub("", source)
                    body += parse_cell(self._cell, code, call.lineno + index)
        if magic == "timeit" and body:  # IPython times a function, so assignments are local.
            name = f"_timeit_{id(call)}"
            function = ast.FunctionDef(name, ast.arguments(), body)
            body = [function, ast.Expr(ast.Call(ast.Name(name)))]
            return [ast.copy_location(node, call) for node in body]
        return body or [ast.Pass()]

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        return self._expand_call(node.value) or node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match self._expand_call(node.value):
            case [ast.Expr(value)]:
                node.value = value
        return node


class _DemoInterrupt(BaseException):
    """Raised to stop setup code that calls the implementation, as the rest is a demonstration."""


@dataclass(frozen=True, eq=False)
class _Statement:
    """A top-level statement, and the global names that it uses."""

    cell: str
    node: ast.stmt
    #: Whether it is in an ``if __name__ == "__main__":`` block.
    is_guarded: bool
    reads: set[str]
    #: The subset of ``reads`` outside the bodies of undecorated functions.
    immediate_reads: set[str]
    binds: set[str]
    #: Names that it mutates: ``a.b = 1``, ``a[0] = 1`` or ``a.append(1)``.
    mutations: set[str]
    #: Names that it, or a function that it defines, mutates or rebinds with ``global``.
    deferred_mutations: set[str]

    @property
    def location(self) -> str:
        """The cell and line number, formatted for messages."""
        return f"{self.cell}, line {self.node.lineno}"


def _walk_scopes(scope: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    """Yield the symbols of ``scope`` and of all its nested scopes."""
    yield from scope.get_symbols()
    for child in scope.get_children():
        yield from _walk_scopes(child)


def _walk_executed(node: ast.AST) -> Iterator[ast.AST]:
    """Yield ``node`` and its descendants, except those in function bodies."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, _FUNCTION_NODES) and child in node.body):
            yield from _walk_executed(child)


def _find_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _find_calls(node: ast.stmt) -> set[str]:
    """Return the names that are called directly anywhere in ``node``."""
    return _find_names(call.func for call in ast.walk(node) if isinstance(call, ast.Call))


def _find_mutations(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the root name of each object that ``nodes`` assign into or call a method of."""
    for node in nodes:
        match node:
            case (
                ast.Expr(ast.Call(ast.Attribute(root)))
                | ast.Call(ast.Name("setattr"), [root, *_])
                | ast.FunctionDef(
                    decorator_list=[ast.Attribute(root) | ast.Call(ast.Attribute(root))]
                )
                | ast.Attribute(root, ctx=ast.Store())
                | ast.Subscript(root, ctx=ast.Store())
            ):
                while isinstance(root, ast.Attribute | ast.Subscript):
                    root = root.value
                yield from _find_names([root])


def _analyze_statement(cell: str, node: ast.stmt, is_guarded: bool) -> _Statement:
    """Compute the global names that ``node`` reads, binds and mutates."""
    # symtable rejects top-level await, which makes no difference to scopes.
    scope = symtable.symtable(re.sub(r"\b(await|async) ", "", ast.unparse(node)), cell, "exec")
    symbols = [symbol for symbol in _walk_scopes(scope) if symbol.is_global()]
    executed = list(_walk_executed(node))
    loops = (n for n in executed if isinstance(n, ast.For | ast.comprehension))
    loop_variables = _find_names(name for loop in loops for name in ast.walk(loop.target))
    reads = {symbol.get_name() for symbol in symbols if symbol.is_referenced()} - loop_variables
    rebound = {symbol.get_name() for symbol in symbols if symbol.is_declared_global()}
    is_decorated = getattr(node, "decorator_list", None)
    return _Statement(
        cell,
        node,
        is_guarded,
        reads,
        immediate_reads=reads if is_decorated else reads & _find_names(executed),
        binds={s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()},
        mutations=reads.intersection(_find_mutations(executed)),
        deferred_mutations=rebound | reads.intersection(_find_mutations(ast.walk(node))),
    )


def find_definitions(path: Path) -> dict[str, Definition]:
    """Return the top-level functions and classes, without executing anything.

    A cell with a syntax error is ignored, unless it starts to define a DBSCAN.
    """
    found: dict[str, Definition] = {}
    for cell, source in read_cells(path):
        try:
            found |= {
                n.name: n for n in parse_cell(cell, source) if isinstance(n, _DEFINITION_NODES)
            }
        except SyntaxError:
            if path.suffix == ".py" or re.search(r"(?mi)^\s*(def|class) +\w*dbscan", source):
                raise
    return found


def _is_interpreter_configuration(statement: _Statement) -> bool:
    """Return whether the statement is required although it binds no visible name."""
    node = statement.node
    if isinstance(node, ast.ImportFrom):
        return node.module == "__future__" or node.names[0].name == "*"
    return ast.unparse(node).startswith(("sys.path", "sys.setrec", "setrecursionlimit"))


def _drop_replacements(statements: list[_Statement], name: str) -> Iterator[_Statement]:
    """Omit statements that rebind the file's definitions, as by importing another DBSCAN.

    ``f = f(X)`` replaces a function with its result, whereas ``f = njit(f)`` keeps it.
    """
    own_definitions = [
        s for s in statements if name in s.binds and isinstance(s.node, _DEFINITION_NODES)
    ]
    defined: set[str] = set()
    replaced: set[str] = set()
    is_after_definition = False
    for statement in statements:
        node = statement.node
        protected = (
            defined if is_after_definition else set(filter(_DBSCAN_NAME_PATTERN.search, defined))
        )
        if isinstance(node, _DEFINITION_NODES):
            defined.add(node.name)
            replaced.discard(node.name)
            is_after_definition |= statement in own_definitions[-1:]
        elif isinstance(node, _IMPORT_NODES):
            node.names = [
                alias for alias in node.names if (alias.asname or alias.name) not in protected
            ]
            if not node.names:
                continue
            statement = _analyze_statement(statement.cell, node, statement.is_guarded)
        elif rebound_names := protected & (statement.binds - (statement.reads - _find_calls(node))):
            replaced |= rebound_names
            continue
        elif replaced & (statement.binds | statement.mutations):  # Such as ``dbscan.fit(X)``.
            continue
        yield statement


def reject_shadowing_import(path: Path, name: str) -> None:
    """Raise NameError if a script imports another DBSCAN over its own definition."""
    defined: set[str] = set()
    for node in ast.parse(path.read_bytes(), path).body:
        if isinstance(node, _DEFINITION_NODES) and (
            node.name == name or _DBSCAN_NAME_PATTERN.search(node.name)
        ):
            defined.add(node.name)
        for alias in node.names if isinstance(node, _IMPORT_NODES) else ():
            if (rebound_names := alias.asname or alias.name) in defined:
                raise NameError(
                    f"line {node.lineno} replaces the file's own {rebound_names}: rename one"
                )


def _find_dependencies(
    writes: dict[_Statement, set[str]], names: set[str], excluded: Iterable[str] = ()
) -> tuple[list[_Statement], set[str]]:
    """Return the statements that write ``names``, transitively, and all the names reached."""
    while True:
        followed = names.difference(excluded)
        found = [s for s in writes if followed & writes[s]]
        if (extended := names.union(*(s.reads for s in found))) == names:
            return found, names
        names = extended


def _is_variable_binding(node: ast.stmt) -> bool:
    """Return whether ``node`` is neither a definition, an import nor a constant's assignment."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        return any(isinstance(part, _MUTABLE_EXPRESSIONS) for part in ast.walk(node.value))
    return not isinstance(node, (*_DEFINITION_NODES, *_IMPORT_NODES))


def _find_arguments(node: ast.stmt) -> Iterator[str]:
    """Yield the names that are passed to a function which may mutate them."""
    for call in ast.walk(node):
        match call:
            case ast.Call(ast.Name(function), arguments) if function not in vars(builtins):
                yield from _find_names(arguments)


def _is_local_import(node: ast.stmt, path: Path) -> bool:
    """Return whether ``node`` imports a module from the directory that contains ``path``."""
    return isinstance(node, _IMPORT_NODES) and (
        path.with_name(f"{getattr(node, 'module', node.names[0].name)}.py").is_file()
    )


def _parse_statements(path: Path) -> tuple[list[_Statement], dict[str, SyntaxError]]:
    """Return the top-level statements, and the error of each cell's source that is invalid."""
    statements: list[_Statement] = []
    invalid_cells: dict[str, SyntaxError] = {}
    for cell, source in read_cells(path):
        linecache.cache[cell] = (len(source), None, source.splitlines(keepends=True), cell)
        try:
            for node in parse_cell(cell, source):
                match node:
                    case ast.If(test, body, []) if ast.unparse(test) in _MAIN_GUARDS:
                        statements += [_analyze_statement(cell, child, True) for child in body]
                    case _:
                        statements.append(_analyze_statement(cell, node, False))
        except SyntaxError as error:
            invalid_cells[source] = error
    return statements, invalid_cells


class _ExecutionPlan:
    """The statements of ``path`` that can affect the implementation ``name``."""

    def __init__(self, path: Path, name: str) -> None:
        parsed, invalid_cells = _parse_statements(path)
        statements = list(_drop_replacements(parsed, name))
        defined = {s: s.binds for s in statements if isinstance(s.node, _DEFINITION_NODES)}
        imported = {n for s in statements if isinstance(s.node, _IMPORT_NODES) for n in s.binds}
        imported.difference_update(*defined.values())
        variables = {n for s in statements if _is_variable_binding(s.node) for n in s.binds}
        variables.update(*(s.deferred_mutations - imported for s in defined))
        classes = {s.node.name for s in defined if isinstance(s.node, ast.ClassDef)}
        local = {n for s in statements if _is_local_import(s.node, path) for n in s.binds}

        # A simple statement that calls the implementation is a demonstration, and never runs.
        writes = {
            s: s.binds | s.mutations - imported
            for s in statements
            if name in s.binds
            or not (isinstance(s.node, ast.Assign | ast.Expr) and name in _find_calls(s.node))
        }
        unguarded = {s: writes[s] for s in writes if not s.is_guarded}
        configuration = list(filter(_is_interpreter_configuration, statements))
        roots = {name}.union(*(s.reads for s in configuration))
        #: The statements that must succeed.
        self.required = _find_dependencies(unguarded, roots)[0] + configuration
        #: The global names that the implementation uses, transitively.
        self.used_names = used = _find_dependencies(writes, {name})[1] | _DYNAMIC_BINDERS
        if used & local:
            used |= local
        implementation, _ = _find_dependencies(defined, {name})
        helpers = {name}.union(*(s.binds for s in implementation)) - (classes - {name})
        # The implementation's working state, such as ``visited``, is not configuration,
        # nor is a constant that is read at definition time, such as a default argument.
        settings = used.difference(*(s.deferred_mutations - imported for s in implementation))
        settings -= (
            _find_names(n for s in implementation for n in _walk_executed(s.node)) - variables
        )

        #: The statements whose failure may cause a wrong answer.
        self.setup: set[_Statement] = set()
        #: The statements that follow a use of the implementation's last definition.
        self.experiments: set[_Statement] = set()
        excluded: dict[_Statement, set[str]] = {}
        for index, s in enumerate(statements):
            has_data = s.immediate_reads & (variables - used | _IO_FUNCTIONS)
            excluded[s] = helpers if has_data else {name}
            callees, reached = _find_dependencies(defined, s.immediate_reads, excluded[s])
            if name in s.binds | s.mutations:
                self.experiments.clear()
            elif name in reached and s not in defined:
                self.experiments.update(statements[index + 1 :])
            if s not in writes:
                continue
            if s not in defined or s.reads == s.immediate_reads:  # A decorator may call it.
                callees.append(s)
            arguments = {n for c in callees for n in _find_arguments(c.node)}
            writes[s] = writes[s].union(
                reached & _DYNAMIC_BINDERS,
                arguments & classes,
                *(c.deferred_mutations - imported for c in callees),
            )
            # A call into a library, such as ``plt.show()``, is not a mutation.
            if isinstance(s.node, ast.Assign) or "setattr" in s.reads:
                writes[s] |= s.mutations
            elif not has_data and s not in defined:
                writes[s] |= reached & local
            if (writes[s] | arguments & variables) & settings:
                self.setup.add(s)

        # Any use of a mutable object may change it, also through an alias or a registered hook.
        selected = configuration + [
            s
            for s in writes
            if _find_dependencies(writes, s.immediate_reads, excluded[s])[1] & used & variables
        ]
        selected += _find_dependencies(writes, used.union(*(s.reads for s in selected)))[0]
        self.selected = [s for s in statements if s in selected]

        setup_names = settings.union(*(s.binds for s in defined if s.deferred_mutations & settings))
        setup_names = setup_names - helpers - imported - vars(builtins).keys()
        for source, problem in invalid_cells.items():
            bound = re.findall(r"(?m)^\s*(?:(?:def|class) +(\w+)|(\w+) *=)", source)
            if used.intersection(map("".join, bound)):  # Never test an earlier definition.
                raise problem
            if setup_names.intersection(re.findall(r"\w+", source)):
                setup_errors.append(f"SyntaxError: {problem}")


def find_guarded_setup(path: Path, name: str) -> list[str]:
    """Describe each statement that can affect ``name`` and that importing the script skips."""
    return [
        f"{s.location} is not run on import"
        for s in _ExecutionPlan(path, name).selected
        if s.is_guarded
    ]


def run_notebook(path: Path, name: str, namespace: dict[str, object]) -> None:
    """Execute in ``namespace`` the top-level statements of ``path`` that can affect ``name``.

    An exception in a direct dependency propagates. Incomplete setup is added to ``setup_errors``.
    """

    def stop_demo(frame: FrameType, event: str, _: object) -> None:
        is_entry = frame.f_code.co_qualname in (name, f"{name}.fit", f"{name}.fit_predict")
        if is_entry and event == "call" and frame.f_globals is namespace:
            raise _DemoInterrupt

    def report_problem(problem: str) -> None:
        if statement in plan.setup:
            setup_errors.append(f"{statement.location} {problem}")

    plan = _ExecutionPlan(path, name)
    flags, profiler = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, sys.getprofile()
    for statement in plan.selected:
        values = {n: namespace[n] for n in plan.used_names if namespace.get(n) is not None}
        constants = {n: value for n, value in values.items() if isinstance(value, Hashable)}
        is_required = statement in plan.required
        if statement.is_guarded and path.suffix == ".py":
            report_problem("is not run on import")
            if statement.binds & constants.keys():
                continue
        is_definition = is_required and isinstance(
            statement.node, (*_DEFINITION_NODES, *_IMPORT_NODES)
        )
        new_names = statement.binds & plan.used_names - values.keys()
        if statement in plan.experiments and not (is_definition or new_names):
            report_problem(f"is not run, because it follows a call of {name}")
            continue
        if "get_ipython" in statement.reads:
            report_problem("needs IPython")
        code = compile(ast.Module([statement.node], []), statement.cell, "exec", flags)
        flags |= code.co_flags & __future__.annotations.compiler_flag
        try:
            sys.setprofile(profiler if is_required else stop_demo)
            result = eval(code, namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                asyncio.run(result)
        except _DemoInterrupt:
            namespace.update(constants)
            report_problem(f"was stopped where it calls {name}")
        except (Exception, SystemExit) as error:
            if is_required:
                raise
            report_problem(f"raised {type(error).__name__}: {error}")
        finally:
            sys.setprofile(profiler)
