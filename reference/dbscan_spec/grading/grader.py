"""Grade one submission against the rubric, with a counterexample for each lost concept."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, product
from pathlib import Path

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.executor import CaseExecutor
from dbscan_spec.conformance.failure import Failure
from dbscan_spec.conformance.mistakes import (
    MISTAKE_VARIANTS,
    MISTAKES,
    Mistake,
    Settings,
    SimulatedDbscan,
    iter_hypotheses,
)
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome, Result, is_error_permitted
from dbscan_spec.conformance.reply import Fault, FaultCode
from dbscan_spec.conformance.runners import Runner
from dbscan_spec.conformance.suite.selection import select_cases
from dbscan_spec.conformance.triage import create_unshrunk_failure, triage_run
from dbscan_spec.conformance.triage.diagnosis import MistakeMatcher
from dbscan_spec.conformance.triage.failure_features import MISLEADING_EDGE_CASES
from dbscan_spec.conformance.triage.failure_groups import compute_expected_labels
from dbscan_spec.conformance.triage.reruns import BudgetExhaustedError, CallBudget
from dbscan_spec.conformance.triage.shrinker import Shrinker
from dbscan_spec.definitions import NOISE
from dbscan_spec.grading import rubric
from dbscan_spec.grading.rubric import RUBRIC, Concept, Question, get_concept_for_mistake
from dbscan_spec.grading.sandbox import SandboxPolicy, open_sandbox
from dbscan_spec.grading.submissions import create_runners, strip_loader_details
from dbscan_spec.inputs import read_labelling

_SUITE_PREFIXES = (
    "examples",
    "definitions",
    "ties/exactly-eps",
    "ties/line",
    "ties/tie-in-one-pass",
)
_MAX_POINTS = 40
_MAX_SHRINK_CALLS = 100
_MAX_SHRINK_SECONDS = 30
#: The first call in a process may include JIT compilation, as with Numba, or a slow import.
_FIRST_CALL_TIMEOUT_FACTOR = 3
#: Faults that cost a full timeout or a process restart.
_EXPENSIVE_FAULTS = (Fault.TIMEOUT, Fault.CRASH, Fault.FLOOD)
#: After this many expensive faults, the remaining suite cases are skipped.
_MAX_EXPENSIVE_FAULTS = 2
#: A repeat of the first input, then a different one. State leaked between calls fails one of them.
_STATE_LEAK_QUESTIONS = (rubric.TWO_CLUSTERS, rubric.NOISE_FIRST)


def _get_dialect_settings(capabilities: Capabilities) -> Settings:
    """Return the ``SimulatedDbscan`` settings for the dialects in ``capabilities``."""
    return {
        k: v
        for name in capabilities.dialects
        if name in MISTAKE_VARIANTS
        for k, v in MISTAKE_VARIANTS[name][0].items()
    }


def _list_variants(concepts: Iterable[Concept]) -> list[Settings]:
    """Return the settings of every variant of every mistake of ``concepts``."""
    return [
        variant
        for concept in concepts
        for name in concept.mistakes
        for variant in MISTAKE_VARIANTS[name]
    ]


def _iter_effective_variants(
    case: Case, base: Settings, variants: list[Settings]
) -> Iterator[Settings]:
    """Yield the ``variants`` that change the labels of ``case`` when added to ``base``."""
    arguments = case.points, case.eps, case.min_pts
    labels = SimulatedDbscan(**base)(*arguments)
    return (
        variant
        for variant in variants
        if (SimulatedDbscan(**base | variant)(*arguments) != labels).any()
    )


def shrink_for_concept(
    failing: Outcome,
    concept: Concept,
    lost_concepts: Collection[Concept],
    capabilities: Capabilities,
    budget: CallBudget,
) -> Outcome:
    """Shrink ``failing``, the outcome that lost ``concept``, without switching to another bug.

    This is used when no named mistake explains all of a submission's failures. A smaller case must
    expose the same variants of this concept's mistakes. It must not expose any new variant from
    ``lost_concepts``, either alone or combined with the first of this concept's.
    """
    dialect_settings = _get_dialect_settings(capabilities)
    own_variants = list(
        _iter_effective_variants(failing.case, dialect_settings, _list_variants([concept]))
    )
    other_variants = [
        variant for variant in _list_variants(lost_concepts) if variant not in own_variants
    ]
    ineffective_variants = []
    for base in (dialect_settings, *(dialect_settings | variant for variant in own_variants[:1])):
        effective = list(_iter_effective_variants(failing.case, base, other_variants))
        ineffective_variants.append(
            (base, [variant for variant in other_variants if variant not in effective])
        )

    def is_still_failing(case: Case) -> bool:
        nonlocal failing
        if (
            case.eps <= 0
            or capabilities.get_skip_reason(case)
            or list(_iter_effective_variants(case, dialect_settings, own_variants)) != own_variants
        ):
            return False
        if any(any(_iter_effective_variants(case, *guard)) for guard in ineffective_variants):
            return False
        if (outcome := budget.run_case(case)).fault is not failing.fault:
            return False
        failing = outcome
        return True

    with suppress(BudgetExhaustedError):
        Shrinker(failing.case, is_still_failing, MISLEADING_EDGE_CASES).shrink(
            simplify_numbers=True
        )
    return failing


def find_matching_mistakes(
    failing: Outcome, concept: Concept, capabilities: Capabilities
) -> list[Mistake]:
    """Return the mistakes of ``concept`` that reproduce the labels of ``failing``."""
    matcher = MistakeMatcher([], capabilities, capabilities.noise_label)
    declared = [name for name in capabilities.dialects if name in MISTAKE_VARIANTS]
    return [
        MISTAKES[name]
        for name in concept.mistakes
        if any(
            matcher.matches(hypothesis, failing) for hypothesis in iter_hypotheses([name], declared)
        )
    ]


@dataclass(frozen=True)
class Assignment:
    """The teacher's settings, and the resource limits for each submission."""

    entry_point: str
    dialects: tuple[str, ...]
    is_planar: bool
    timeout: float
    memory: str
    #: None runs submissions unconfined.
    policy: SandboxPolicy | None


@dataclass(frozen=True)
class Grade:
    """The result of grading one submission."""

    #: The reason that the submission could not be graded; None if it was graded.
    error_message: str | None = None
    #: The concepts that were lost, each with the failures that demonstrate it.
    lost_concepts: dict[Concept, list[Failure]] = field(default_factory=dict)
    #: Shrunk failures that cost no additional marks.
    other_failures: list[Failure] = field(default_factory=list)
    noise_label: Hashable = NOISE
    #: Whether earlier calls made an otherwise correct call fail.
    has_state_leak: bool = False
    #: For each undiagnosed failure, the mistakes that produce the same labels on its input.
    matching_mistakes: dict[Failure, list[Mistake]] = field(default_factory=dict)
    #: "lists" or "tuples", if a list of those earned a better grade than an array; otherwise "".
    row_type: str = ""

    @property
    def mark(self) -> int | None:
        """The mark from 0 to 100, or None if the submission could not be graded."""
        if self.error_message:
            return None
        return sum(concept.marks for concept in RUBRIC if concept not in self.lost_concepts)


@cache
def _load_suite_cases() -> tuple[Case, ...]:
    """Load the suite cases for grading, without point names, as feedback uses indices."""
    return tuple(
        replace(c, names=None)
        for c in select_cases(cases=_SUITE_PREFIXES)
        if not is_error_permitted(c)
    )


class Grader:
    """Runs the rubric's questions on one submission, and caches the outcomes.

    ``runners`` holds the normal runner, then any that reload the submission before each call.
    """

    def __init__(
        self, runners: Sequence[Runner], capabilities: Capabilities, timeout: float
    ) -> None:
        self._executor = CaseExecutor(runners[0], capabilities, timeout)
        self._reloading_runners = runners[1:]
        self._outcomes: dict[tuple[Question, bool], tuple[Outcome, slice]] = {}
        self._expensive_fault_count = 0

    @property
    def _is_aborted(self) -> bool:
        return self._expensive_fault_count >= _MAX_EXPENSIVE_FAULTS

    def _run_case(self, case: Case, timeout_factor: int = 1) -> Outcome:
        """Run ``case``, treating an unsupported case as an error and allowing modified input."""
        timeout = timeout_factor * self._executor.get_timeout(case)
        outcome = replace(self._executor, timeout=timeout).run_case(case)
        self._expensive_fault_count += outcome.fault in _EXPENSIVE_FAULTS
        if outcome.reply.unsupported is not None:
            return replace(outcome, result=Result.FAILED, fault=Fault.ERROR)
        if outcome.fault is Fault.MODIFIES_INPUT:  # This is not a misunderstanding of DBSCAN.
            return replace(outcome, result=Result.PASSED, fault=None)
        return outcome

    def _detect_noise_label(self, outcome: Outcome) -> None:
        """Adopt the label that ``outcome``, for ``TWO_CLUSTERS``, gives both noise points."""
        if outcome.verdict is not None and len(outcome.reply.labels) == len(outcome.case.points):
            answer = outcome.verdict.evaluation.answer
            *clustered, isolated_label, distant_label = answer.labels.tolist()
            if isolated_label == distant_label != NOISE and set(clustered) - {
                isolated_label,
                NOISE,
            }:
                capabilities = replace(
                    self._executor.capabilities,
                    noise_label=answer.get_original_label(isolated_label),
                )
                self._executor = replace(self._executor, capabilities=capabilities)

    def _enable_reloading_if_stateful(self) -> bool:
        """Switch to a reloading runner if that fixes a failure; return whether it did."""
        original_executor = self._executor
        for runner, question in product(self._reloading_runners, _STATE_LEAK_QUESTIONS):
            case = question.build_case(is_embedded=False)[0]
            if not self._expensive_fault_count and self._run_case(case).fault:
                self._executor = replace(original_executor, runner=runner)
                if not self._run_case(case, _FIRST_CALL_TIMEOUT_FACTOR).fault:
                    return True
                self._executor = original_executor
        return False

    def _check_question(self, question: Question, *, is_embedded: bool) -> Outcome | None:
        """Return the outcome of ``question`` if it fails with a graded error, or else None."""
        if (question, is_embedded) not in self._outcomes:
            case, rows = question.build_case(is_embedded=is_embedded)
            self._outcomes[question, is_embedded] = self._run_case(case), rows
        outcome, rows = self._outcomes[question, is_embedded]
        if outcome.verdict is None or len(outcome.reply.labels) != len(outcome.case.points):
            return outcome if outcome.fault else None
        capabilities = self._executor.capabilities
        actual, expected = (
            read_labelling(labels, noise_label=capabilities.noise_label).labels[rows]
            for labels in (outcome.reply.labels, compute_expected_labels(outcome, capabilities))
        )
        return outcome if any(error(actual, expected) for error in question.graded_errors) else None

    def _find_first_failure(self, concept: Concept, *, is_embedded: bool) -> Outcome | None:
        """Return the first failing outcome among the questions of ``concept``, or None.

        Questions whose prerequisite is lost are skipped.
        """
        questions = (rubric.ONE_CLUSTER, *concept.questions)
        applicable = (
            q
            for q in questions
            if not (q.prerequisite and self._find_concept_failure(q.prerequisite))
        )
        return next(
            filter(None, (self._check_question(q, is_embedded=is_embedded) for q in applicable)),
            None,
        )

    def _find_concept_failure(self, concept: Concept) -> Outcome | None:
        """Return the outcome that loses ``concept``, or None if the concept is earned."""
        failing = self._find_first_failure(concept, is_embedded=False)
        if (
            failing is None
            or failing.fault in _EXPENSIVE_FAULTS
            or concept in rubric.SINGLE_PASS_CONCEPTS
        ):
            return failing
        return failing if self._find_first_failure(concept, is_embedded=True) else None

    def _run_suite(self) -> Iterator[Outcome]:
        for case in _load_suite_cases():
            if not (self._is_aborted or self._executor.capabilities.get_skip_reason(case)):
                yield self._run_case(case)

    @property
    def _shrink_seconds(self) -> float:
        return 0 if self._is_aborted else _MAX_SHRINK_SECONDS

    def _find_bugs(self, *, only_named: bool) -> list[Failure]:
        """Run the suite, and return its failures and those of the questions, grouped and shrunk.

        If ``only_named``, return no failures unless named mistakes explain the outcomes exactly.
        """
        outcomes = [*(outcome for outcome, _ in self._outcomes.values()), *self._run_suite()]
        capabilities = self._executor.capabilities
        seconds = self._shrink_seconds
        if (
            only_named
            and not MistakeMatcher(
                outcomes, capabilities, capabilities.noise_label
            ).find_exact_match()
        ):
            return []
        return triage_run(
            outcomes, self._executor, seconds, lambda _: None, is_aborted=self._is_aborted
        )[0]

    def has_different_answer(self, failures: Iterable[Failure]) -> bool:
        """Return whether this runner gives different labels on the input of any of ``failures``."""
        for previous in (f.example for f in failures if f.example.fault not in _EXPENSIVE_FAULTS):
            current = self._run_case(previous.case, _FIRST_CALL_TIMEOUT_FACTOR)
            if current.fault in _EXPENSIVE_FAULTS:
                return False
            # Unvalidated labels may be of any type, so compare their representations.
            is_same = repr(current.reply.labels) == repr(previous.reply.labels)
            if not (is_same or current.fault is Fault.ERROR):
                return True
        return False

    def grade_concepts(self, concepts: list[Concept]) -> Grade:
        """Grade the submission on ``concepts``.

        Raise ``ValueError`` if it cannot be loaded, or if its return value cannot be read as
        labels.
        """
        first_outcome = self._run_case(
            rubric.TWO_CLUSTERS.build_case(is_embedded=False)[0], _FIRST_CALL_TIMEOUT_FACTOR
        )
        if (
            first_outcome.fault is Fault.MALFORMED
            or first_outcome.reply.code is FaultCode.LABELS_NOT_FOUND
        ):
            reason = first_outcome.message
            if first_outcome.reply.core is not None:
                reason = "it returned more than the labels; expected one label for each point"
            raise ValueError(f"its answer cannot be read: {reason}")
        self._detect_noise_label(first_outcome)
        has_state_leak = self._enable_reloading_if_stateful()
        executor = self._executor
        capabilities = executor.capabilities
        failed_concepts = {
            c: failing for c in concepts if (failing := self._find_concept_failure(c))
        }
        if len(failed_concepts) == len(
            concepts
        ):  # Then the untested concepts earn no marks either.
            if first_outcome.reply.code is FaultCode.ACCESS_DENIED:
                raise ValueError(f"it needs access that it was denied: {first_outcome.message}")
            simplest_failure = create_unshrunk_failure(failed_concepts[rubric.NOISE], executor)
            return Grade(None, {concept: [simplest_failure] for concept in RUBRIC})
        diagnosed = self._find_bugs(only_named=bool(failed_concepts))
        lost_concepts: dict[Concept, list[Failure]] = {rubric.OTHER: []} if has_state_leak else {}
        explained = set()
        matching_mistakes = {}
        # A diagnosed mistake loses its own concept; the failures that it explains lose no other.
        for failure in diagnosed:
            if failure.mistake:
                lost_concepts.setdefault(get_concept_for_mistake(failure.mistake.name), []).append(
                    failure
                )
                explained |= {outcome.case for outcome in failure.outcomes}
        for concept, failing in failed_concepts.items():
            if concept not in lost_concepts and failing.case not in explained:
                budget = CallBudget(executor, _MAX_SHRINK_CALLS, self._shrink_seconds, _MAX_POINTS)
                example = shrink_for_concept(
                    failing, concept, failed_concepts, capabilities, budget
                )
                failure = create_unshrunk_failure(example, executor)
                lost_concepts[concept] = [failure]
                matching_mistakes[failure] = find_matching_mistakes(example, concept, capabilities)
        if diagnosed and not lost_concepts:
            lost_concepts[rubric.OTHER] = diagnosed[:1]
        listed = {failure for failures in lost_concepts.values() for failure in failures}
        unnamed = [failure for failure in diagnosed if failure not in listed]
        return Grade(
            None,
            lost_concepts,
            unnamed,
            capabilities.noise_label,
            has_state_leak,
            matching_mistakes,
        )


def _compute_best_grade(graders: dict[str, Grader], concepts: list[Concept]) -> Grade:
    """Return the best grade among ``graders``, which are keyed by row type.

    Code written for lists or tuples may fail on an array, and is not penalized for that.
    """
    best = graders.pop("").grade_concepts(concepts)
    for row_type, grader in graders.items():
        # Unreadable output never lowers a mark, but leaves a submission with 0 marks ungraded.
        with suppress(ValueError) if best.mark else nullcontext():
            if grader.has_different_answer(dict.fromkeys(chain(*best.lost_concepts.values()))):
                grade = replace(grader.grade_concepts(concepts), row_type=row_type)
                best = max(best, grade, key=_rank_grade)
    return best


def _rank_grade(grade: Grade) -> tuple[int, bool]:
    """Return a sort key: the mark, then whether every failure has labels.

    For equal marks, wrong labels are more informative to a student than an exception.
    """
    return grade.mark or 0, all(
        f.expected is not None for f in chain(*grade.lost_concepts.values())
    )


def grade_submission(path: Path, root: Path, assignment: Assignment) -> Grade:
    """Grade the file at ``path``, under the submissions directory ``root``.

    The submission may read its own directory, unless that is ``root``.
    """
    own_path = path.parent.resolve() / (path.name if path.parent == root else "")
    if assignment.policy and not path.resolve().is_relative_to(own_path):
        return Grade("it is a symbolic link to a path outside its own submission")
    path = path.absolute()
    is_planar = assignment.is_planar
    dimensions = (2,) if is_planar else (2, 3)
    capabilities = Capabilities(assignment.dialects, dimensions=dimensions, max_points=_MAX_POINTS)
    concepts = [c for c in RUBRIC if c.questions and not (is_planar and c is rubric.DIMENSIONS)]
    with open_sandbox(assignment.policy, [own_path]) as scratch_directory:
        try:
            runners = create_runners(
                path, assignment.entry_point, capabilities, assignment.memory, scratch_directory
            )
        except (ValueError, OSError) as error:
            return Grade(getattr(error, "strerror", None) or str(error))
        try:
            graders = {
                row_type: Grader(s, capabilities, assignment.timeout)
                for row_type, s in runners.items()
            }
            return _compute_best_grade(graders, concepts)
        except ValueError as error:
            return Grade(strip_loader_details(str(error), runners[""][0]))
        finally:
            for runner in chain(*runners.values()):
                runner.stop()
