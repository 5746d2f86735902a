"""Helpers that run the conformance suite and check labellings in your own pytest tests."""

from collections.abc import Callable
from typing import Any

import pytest

from dbscan_spec._utils.formatting import escape_control_characters
from dbscan_spec.api import check
from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import ConformOptions
from dbscan_spec.conformance.outcomes import Outcome, Result
from dbscan_spec.conformance.run import ConformanceRun
from dbscan_spec.conformance.runners import Target
from dbscan_spec.conformance.triage import create_unshrunk_failure, triage_single_failure
from dbscan_spec.inputs.arrays import PointsLike
from dbscan_spec.inputs.labels import LabelsLike
from dbscan_spec.inputs.parameters import EpsLike

__all__ = ["assert_valid", "conformance_test"]

# One bug fails many items, so only the first few are shrunk.
_MAX_SHRUNK_ITEMS = 3
_WHOLE_RUN_OPTIONS = ("fail_fast", "fuzz", "seed", "progress")
_INCONCLUSIVE_RESULTS = {Result.SKIPPED, Result.UNDECIDED}


def conformance_test(
    implementation: Target, *, shrink: bool = True, **options: Any
) -> Callable[..., None]:
    """Create a pytest test with one item for each case of the conformance suite.

    Parameters
    ----------
    implementation : callable, str, path or list of str
        The implementation to test, as in :func:`~dbscan_spec.conform`.
    shrink : bool, default True
        Whether to shrink the counterexamples of the first few failures.
    **options
        The options of :func:`~dbscan_spec.conform`, except ``fail_fast``, ``fuzz``, ``seed`` and
        ``progress``. A known failure is reported as an xfail, and fails once it is stale.

    Returns
    -------
    callable
        The test function. Assign it to a name that starts with ``test``.

    Raises
    ------
    TypeError
        If one of the four unsupported options is given.
    ValueError
        If an option is invalid, or the options exclude every case.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> test_dbscan = conformance_test(DBSCAN, groups=["examples"])
    """
    if unsupported := [name for name in _WHOLE_RUN_OPTIONS if name in options]:
        raise TypeError(f"conformance_test does not take {unsupported[0]}: use conform")
    run = ConformanceRun(implementation, ConformOptions(shrink=shrink, **options))
    plan = run.plan
    if all(map(plan.capabilities.get_skip_reason, plan.cases)):
        raise ValueError("these options leave no case to run")
    outcomes: list[Outcome] = []

    def describe_failure(outcome: Outcome) -> str:
        if sum(o.result is Result.FAILED for o in outcomes) > _MAX_SHRUNK_ITEMS:
            return str(create_unshrunk_failure(outcome, run.executor))
        passes = [o for o in outcomes if o.result is Result.PASSED]
        is_aborted = bool(run.circuit_breaker.abort_reason)
        return str(
            triage_single_failure(
                outcome, passes, run.executor, plan.shrink_seconds, is_aborted=is_aborted
            )
        )

    @pytest.mark.parametrize("case", plan.cases, ids=lambda case: case.id)
    def test(case: Case, request: pytest.FixtureRequest) -> None:
        if not outcomes:
            request.config.add_cleanup(run.runner.stop)
        if run.circuit_breaker.abort_reason:
            pytest.fail(f"not run: {run.circuit_breaker.abort_reason}", pytrace=False)
        try:
            outcomes.append(outcome := run.run_case(case))
        except ValueError as error:  # Every remaining item would wait for the same error.
            run.circuit_breaker.abort_reason = str(error).partition("\n")[0]
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        known = run.known_failures
        if outcome.result is Result.FAILED:
            lines = [
                escape_control_characters(known.describe_mismatch(outcome) or ""),
                describe_failure(outcome),
            ]
            pytest.fail("\n".join(filter(None, lines)), pytrace=False)
        # Only all the outcomes together can show that no failure needs a named mistake.
        is_last = len(outcomes) == len(plan.cases)
        if stale := [
            key
            for key, entry in known.entries.items()
            if (is_last if entry.mistake else key == case.id) and known.is_stale(entry, outcomes)
        ]:
            pytest.fail(f"stale known failure, to be removed: {', '.join(stale)}", pytrace=False)
        if outcome.result is Result.KNOWN:
            pytest.xfail(escape_control_characters(known.get_reason(outcome)))
        if is_last and {o.result for o in outcomes} <= _INCONCLUSIVE_RESULTS:
            pytest.fail(
                f"nothing was judged; here, {escape_control_characters(outcome.message)}",
                pytrace=False,
            )
        if outcome.result is not Result.PASSED:
            pytest.skip(escape_control_characters(outcome.message))

    return test


def assert_valid(
    points: PointsLike, labels: LabelsLike, eps: EpsLike, min_pts: int, **options: Any
) -> None:
    """Assert that :func:`~dbscan_spec.check` proves ``labels`` valid.

    Parameters
    ----------
    points : array-like of shape (n, d)
        The points that were clustered.
    labels : array-like of shape (n,)
        The label of each point.
    eps : float or str
        The neighbourhood radius.
    min_pts : int
        The minimum neighbourhood size of a core point, including the point itself.
    **options
        The keyword arguments of :func:`~dbscan_spec.check`.

    Raises
    ------
    AssertionError
        If the labels are invalid or undecided. The message is the verdict, with its violations.

    Examples
    --------
    >>> assert_valid([[0], [1], [5]], [0, 0, -1], eps=1, min_pts=2)
    """
    __tracebackhide__ = True
    verdict = check(points, labels, eps, min_pts, **options)
    if not verdict.ok:
        raise AssertionError(str(verdict))
