"""Group the failed cases of a run by bug, each with a counterexample that reproduces.

Each diagnosed mistake or declaration gets a group. Any other failure is shrunk without gaining an
edge case, such as a tie, that could trigger another bug. The shrunk example then has only the
features that its bug requires, and examples with equal keys belong to the same group.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.failure import Failure
from dbscan_spec.conformance.outcomes import Outcome, Result
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.conformance.triage.diagnosis import Diagnoser
from dbscan_spec.conformance.triage.failure_features import (
    EDGE_CASES,
    MAX_INSPECTED_POINTS,
    MISLEADING_EDGE_CASES,
    FailureFeatures,
    FailureKey,
    classify_symptoms,
    find_cluster_structure,
    find_edge_cases,
    find_possible_edge_cases,
)
from dbscan_spec.conformance.triage.failure_groups import FailureGroup, create_failure
from dbscan_spec.conformance.triage.reruns import (
    FLAKY_MESSAGE,
    RERUN_COUNT,
    BudgetExhaustedError,
    CallBudget,
    Executor,
    count_rerun_failures,
    detect_state_leak,
    explain_unreproducible_failure,
)
from dbscan_spec.conformance.triage.shrinker import Shrinker, iter_witness_subcases

# The call budget for all shrinking in a run.
_MAX_CALLS = 4000
# The part of that budget for failures that an already identified bug could have caused.
_MAX_EXPLORATION_CALLS = 1000
_MAX_SMALL_CASE_POINTS = 12


class FailureGrouper:
    """Shrink and group the failures among ``outcomes``, within a budget of calls."""

    def __init__(
        self,
        executor: Executor,
        outcomes: Sequence[Outcome],
        diagnoser: Diagnoser,
        shrink_seconds: float,
        progress: Callable[[str], None],
        is_aborted: bool,
    ) -> None:
        self._executor = executor
        self._outcomes = outcomes
        self._progress = progress
        self._failed = [outcome for outcome in outcomes if outcome.result is Result.FAILED]
        self._diagnoser = diagnoser
        self._is_aborted = is_aborted
        max_points = max((len(outcome.case.points) for outcome in self._failed), default=0)
        self._budget = CallBudget(executor, _MAX_CALLS, shrink_seconds, max_points)
        self._stop_reason = (
            "the limit on shrinking was reached" if shrink_seconds else "shrinking is off"
        )
        self._groups: list[FailureGroup] = []
        #: By the features of each shrunk example, for assigning the failures that are not shrunk.
        self._groups_by_features: dict[FailureFeatures, FailureGroup] = {}

    def group_failures(self) -> list[Failure]:
        """Return one report entry for each bug."""
        failed = self._failed
        if failed and (state := detect_state_leak(self._outcomes, self._executor)):
            return [
                create_failure(
                    FailureGroup(failed[0], failed[0], failed, instability=state), self._executor
                )
            ]
        failed = sorted(failed, key=self._rank_failure)
        self._group_explained(list(filter(self._diagnoser.is_explained, failed)))
        grouped = {outcome for group in self._groups for outcome in group.members}
        self._group_unexplained({o: self._extract_features(o) for o in failed if o not in grouped})
        unnamed = [group for group in self._groups if not group.cause_name]
        for group in unnamed:
            self._finalize_example(group)
        for group in reversed(unnamed):
            if duplicate := self._find_duplicate(group):
                duplicate.members += group.members
                self._groups.remove(group)
        return [create_failure(group, self._executor) for group in self._groups]

    def _rank_failure(self, outcome: Outcome) -> tuple[int, ...]:
        """Sort ordinary cases first, so that a general bug is not attributed to an edge case."""
        case = outcome.case
        is_small = 0 < len(case.points) <= _MAX_SMALL_CASE_POINTS
        is_ambiguous = self._diagnoser.is_due_to_closest_mistake(outcome) is None
        return not is_small, is_ambiguous, len(find_edge_cases(case)), case.points.size

    def _extract_features(self, outcome: Outcome) -> FailureFeatures:
        """Return the features of what remains wrong in ``outcome`` after the diagnosis."""
        diagnoser = self._diagnoser
        case = outcome.case
        mistake = {"closest mistake"} if diagnoser.is_due_to_closest_mistake(outcome) else set()
        return FailureFeatures(
            classify_symptoms(diagnoser.apply_diagnosis(outcome)),
            find_possible_edge_cases(case),
            find_cluster_structure(case) | mistake,
            diagnoser.is_explained(outcome),
        )

    def _select_new_symptoms(
        self, features: FailureFeatures, own_group: FailureGroup | None = None
    ) -> FailureFeatures:
        """Keep only the symptoms that no other unnamed group has, if there are any."""
        groups = self._groups_by_features.items()
        known = (
            f.symptoms for f, group in groups if group is not own_group and not group.cause_name
        )
        return replace(features, symptoms=features.symptoms.difference(*known) or features.symptoms)

    def _find_covering_group(self, features: FailureFeatures) -> FailureGroup | None:
        """Return the most specific group whose required features are all among ``features``."""
        covering = [known for known in self._groups_by_features if known.can_cause(features)]
        covering.sort(key=lambda known: (-len(known.edge_cases), -len(known.structure)))
        return self._groups_by_features[covering[0]] if covering else None

    def _update_keys(self, group: FailureGroup) -> None:
        """Compute the keys that identify the bug behind the example of ``group``."""
        example = group.example
        names = self._diagnoser.names
        features = self._select_new_symptoms(self._extract_features(example), group)
        group.keys = {
            FailureKey(name) for name in names if self._diagnoser.is_example_of(example, name)
        }
        group.keys |= features.compute_keys(example, group.conditions)
        if group.instability:
            group.keys = {FailureKey("unstable")}

    def _find_duplicate(self, group: FailureGroup) -> FailureGroup | None:
        """Return another group that shares a key with ``group``."""
        return next((g for g in self._groups if g is not group and g.keys & group.keys), None)

    def _create_named_group(self, name: str, explained: list[Outcome]) -> None:
        """Add a group for ``name``, if possible with an example that requires no other name."""
        origins = {group.origin for group in self._groups}
        # At eps = 0, the named causes cannot be distinguished.
        unused = [o for o in explained if o not in origins and o.case.eps > 0]
        for alone in (True, False):
            is_example = partial(self._diagnoser.is_example_of, name=name, alone=alone)
            if origin := next(filter(is_example, unused), None):
                group = FailureGroup(origin, origin, cause_name=name)
                self._groups.append(group)
                self._shrink_example(group, is_example)
                features = self._extract_features(group.example)
                self._groups_by_features.setdefault(features, group)
                group.keys = {
                    FailureKey(name),
                    *features.compute_keys(group.example, features.conditions),
                }
                self._shrink_example(group, is_example, MISLEADING_EDGE_CASES)
                self._check_repeatability(group)
                return

    def _group_explained(self, explained: list[Outcome]) -> None:
        """Create a group for each named cause, and assign the ``explained`` failures to them."""
        diagnoser = self._diagnoser
        for name in diagnoser.names:
            self._create_named_group(name, explained)
        origins = {group.origin: group for group in self._groups}
        for outcome in explained if origins else ():
            *earlier, last = self._groups
            required = (
                group for group in earlier if diagnoser.requires_cause(outcome, group.cause_name)
            )
            (origins.get(outcome) or next(required, last)).members.append(outcome)
        for group in self._groups:
            if group.instability:
                group.cause_name = ""
            else:
                group.mistake = diagnoser.get_mistake(group.cause_name)
                group.explanation = diagnoser.get_explanation(group.cause_name, group.members)
                group.is_tentative = diagnoser.is_partial

    def _group_unexplained(self, failed: dict[Outcome, FailureFeatures]) -> None:
        """Assign each outcome in ``failed`` to a group, shrinking those that no group covers."""
        assigned: dict[Outcome, FailureGroup] = {}
        for outcome, features in failed.items():
            if self._find_covering_group(self._select_new_symptoms(features)) is None:
                assigned[outcome] = self._classify_failure(outcome, features)
        # A covered failure may have another bug, so shrink one for each combination of features.
        seen = set(map(failed.get, assigned))
        reserve = max(self._budget.remaining_calls - _MAX_EXPLORATION_CALLS, _MAX_EXPLORATION_CALLS)
        for outcome, features in failed.items():
            is_new = features not in seen and 0 < len(outcome.case.points) <= MAX_INSPECTED_POINTS
            if is_new and self._budget.remaining_calls > reserve and not self._budget.is_exhausted:
                seen.add(features)
                assigned[outcome] = self._classify_failure(outcome, features)
        for outcome, features in failed.items():
            group = assigned.get(outcome) or self._find_covering_group(features)
            assert group is not None
            group.members.append(outcome)

    def _classify_failure(self, origin: Outcome, features: FailureFeatures) -> FailureGroup:
        """Shrink ``origin``, and return the group with its key, which may be a new one."""
        self._progress(f"Triaging {origin.case.id}")
        group = FailureGroup(origin, origin)
        self._shrink_unnamed(group, simplify_numbers=False)
        coarse = self._extract_features(group.example)
        if owner := self._groups_by_features.get(coarse):
            return owner
        self._check_repeatability(group)
        self._shrink_unnamed(group)
        required = self._extract_features(group.example)
        required = replace(required, edge_cases=find_edge_cases(group.example.case))
        if group.instability or group.unfinished_reason:
            # Shrinking has not established which features the bug requires.
            required = replace(required, edge_cases=frozenset(), structure=frozenset())
        group.conditions = required.conditions
        self._update_keys(group)
        fallback = self._find_covering_group(features) if group.unfinished_reason else None
        owner = self._find_duplicate(group) or fallback or group
        if owner is group:
            self._groups.append(group)
        for known in (required, coarse):
            self._groups_by_features.setdefault(known, owner)
        return owner

    def _check_repeatability(self, group: FailureGroup) -> None:
        """Rerun the example of ``group``, and record it if it does not fail every time."""
        count_failures = partial(
            count_rerun_failures, executor=self._executor, is_expected=bool(group.cause_name)
        )
        count = RERUN_COUNT if self._is_aborted else count_failures(group.example)
        if count == 0 and group.example is not group.origin:
            group.example = group.origin
            group.unfinished_reason = "smaller inputs did not fail again"
            count = count_failures(group.origin)
        if 0 < count < RERUN_COUNT:
            group.instability = FLAKY_MESSAGE
            group.frequency = (count, RERUN_COUNT)
            group.is_intermittent = True
        elif count == 0:
            known = next(
                ((g.instability, g.is_intermittent) for g in self._groups if g.instability), None
            )
            group.instability, group.is_intermittent = known or explain_unreproducible_failure(
                group.origin, self._outcomes, self._executor
            )
            group.frequency = None

    def _finalize_example(self, group: FailureGroup) -> None:
        """Shrink once more, allowing the harmless edge cases that no other group requires."""
        groups = self._groups_by_features.items()
        forbidden = MISLEADING_EDGE_CASES.union(
            *(f.edge_cases for f, owner in groups if owner is not group)
        )
        previous = group.example
        if group.unfinished_reason == self._stop_reason:
            # The other groups may have left calls unused.
            self._shrink_unnamed(group)
        if not group.unfinished_reason:
            self._shrink_unnamed(group, forbidden)
            group.unfinished_reason = None
        if group.example is not previous:
            self._check_repeatability(group)
        if not find_edge_cases(group.example.case).issuperset(group.conditions):
            group.conditions = ()
        self._update_keys(group)
        group.example = self._diagnoser.apply_diagnosis(group.example)

    def _shrink_unnamed(
        self,
        group: FailureGroup,
        forbidden: frozenset[str] = EDGE_CASES,
        *,
        simplify_numbers: bool = True,
    ) -> None:
        """Shrink to failures with the same symptom that no named cause explains."""
        diagnoser = self._diagnoser
        target = self._select_new_symptoms(self._extract_features(group.example), group)
        initial_structure = find_cluster_structure(group.example.case)
        # Once edge cases may be gained, only structure identifies a bug that requires none.
        keeps_structure = forbidden != EDGE_CASES and len(self._groups) > 1 and not group.conditions

        def is_same_bug(outcome: Outcome) -> bool:
            if target.is_explained is False and diagnoser.is_explained(outcome):
                return False
            if keeps_structure and find_cluster_structure(outcome.case) != initial_structure:
                return False
            before, after = map(diagnoser.is_due_to_closest_mistake, (group.example, outcome))
            is_simpler = find_edge_cases(outcome.case) < find_edge_cases(group.example.case)
            if before not in (after, None) and not (before and is_simpler):
                return False
            return bool(target.symptoms & classify_symptoms(diagnoser.apply_diagnosis(outcome)))

        self._shrink_example(group, is_same_bug, forbidden, simplify_numbers=simplify_numbers)

    def _shrink_example(
        self,
        group: FailureGroup,
        is_same_bug: Callable[[Outcome], bool],
        forbidden: frozenset[str] = EDGE_CASES,
        *,
        simplify_numbers: bool = True,
    ) -> None:
        """Shrink the example so that it loses ``forbidden`` edge cases and gains none."""
        if group.instability and not group.frequency:
            return
        reserve = self._budget.remaining_calls / 2  # Each group leaves half to the following ones.
        if group.origin.fault is Fault.TIMEOUT and (
            self._is_aborted or self._budget.estimate_timeout_cost(group.example.case) > reserve > 0
        ):
            group.unfinished_reason = "each try could take as long as the timeout"
            return
        # This many attempts miss an intermittent failure with a probability of 5%.
        attempts = math.ceil(3 * RERUN_COUNT / group.frequency[0]) if group.frequency else 1

        def is_failing(case: Case) -> bool:
            forbidden_edge_cases = find_edge_cases(case) & forbidden
            if not forbidden_edge_cases <= find_possible_edge_cases(group.example.case):
                return False
            for _ in range(attempts):
                try:
                    case.to_problem()
                    outcome = self._budget.run_case(case, reserve)
                except ValueError:  # The candidate is not a valid input.
                    return False
                if outcome.fault is group.origin.fault and is_same_bug(outcome):
                    group.example = outcome
                    self._progress(f"Shrinking {case.id}: {len(case.points):,} points")
                    return True
            return False

        shrinker = Shrinker(group.example.case, is_failing, forbidden)
        try:
            shrinker.try_candidates(iter_witness_subcases(group.example))
            shrinker.shrink(simplify_numbers=simplify_numbers)
            group.unfinished_reason = None
        except BudgetExhaustedError:
            group.unfinished_reason = self._stop_reason
