import numpy as np
import pytest

from dbscan_spec import Status, check

# Exactly 1.7 apart. In float64, 0.8² + 1.5² = 2.89 exceeds 1.7² = 2.8899999999999997, and its
# root is 1.7.
TIE = [[0, 0], [0.8, 1.5]]


@pytest.mark.rule("status")
def test_exit_codes():
    codes = {str(status): (status.ok, status.exit_code) for status in Status}
    assert codes == {
        "exact": (True, 0),
        "rounding": (True, 0),
        "violates": (False, 1),
        "undecided": (False, 3),
    }


@pytest.mark.rule("status", "formula")
def test_rounding_names_its_formula_and_counts_the_difference():
    assert 0.8 * 0.8 + 1.5 * 1.5 > 1.7 * 1.7
    assert check(TIE, [0, 0], 1.7, 2).status == "exact"
    verdict = check([*TIE, [9, 9]], [-1, -1, -1], 1.7, 2)
    assert str(verdict) == (
        "rounding: the labels of 3 points are a valid result of DBSCAN with the squared formula in "
        "float64\nDiffering from the exact result: 2 points."
    )
    assert verdict.to_json()["formula"] == {"form": "squared", "precision": "float64"}
    assert (verdict.counts, verdict.violations, verdict.clean_ties_alone) == ({}, [], False)


@pytest.mark.rule("formula")
def test_float32_data_may_be_processed_in_either_precision():
    # 0.4 - 0.1 = 0.30000000000000004, while 0.4f - 0.1f rounds to 0.3f.
    verdict = check([[0.1], [0.4]], [-1, -1], 0.3, 2, precision="float32")
    assert (verdict.status, verdict.formula.precision) == ("rounding", "float64")
    # 0.3f - 0.2f = 0.10000001 is above 0.1f, while 0.3 - 0.2 = 0.09999999999999998.
    verdict = check([[0.2], [0.3]], [-1, -1], 0.1, 2, precision="float32")
    assert (verdict.status, verdict.formula.precision) == ("rounding", "float32")


@pytest.mark.rule("status")
def test_undecided_offers_an_eps_that_decides():
    # Every float64 formula joins 0 and 0.1, but the pair is doubtful.
    verdict = check([[0], [0.1]], [-1, -1], 0.1, 2)
    assert str(verdict).splitlines()[:3] == [
        "undecided: float64 rounding might explain the labels of 2 points, but no plain formula "
        "gives them",
        "Differing from the exact result: 2 points.",
        "For a definite verdict, run again with ε = 0.10001: no pair is doubtful there.",
    ]
    assert (verdict.ok, verdict.violations, verdict.differing) == (False, [], 2)
    assert verdict.to_json()["safe_eps"] == 0.10001
    assert check([[0], [0.1]], [-1, -1], verdict.safe_eps, 2).status == "violates"


def test_the_offered_eps_keeps_the_unit():
    # One location with two coordinate pairs, on which rounding decides at ε = 0.
    verdict = check([[0, 180], [0, -180], [0, 180]], [0, 0, 0], "0m", 3, core=[0, 1, 0])
    assert verdict.status == "undecided"
    assert "run again with ε = 0.0001m:" in verdict.notes()[1]


def test_undecided_reports_that_no_nearby_eps_is_safe():
    # float64 is 16 apart here, and holds none of the coordinates.
    verdict = check([[10**17 + k] for k in (1, 2, 3)], [0, 0, -1], 1, 2)
    assert (verdict.status, verdict.safe_eps, verdict.remedy) == ("undecided", None, None)
    assert "No nearby ε" in verdict.notes()[1]


@pytest.mark.rule("tolerance")
def test_a_tolerance_accepts_any_decision_within_it():
    verdict = check([[0], [1.05]], [0, 0], 1, 2, tolerance=0.1)
    assert verdict.headline.endswith("valid result of DBSCAN within a tolerance of 0.1")
    assert (verdict.status, verdict.formula) == ("rounding", None)
    assert check([[0], [1.15]], [0, 0], 1, 2, tolerance=0.1).status == "violates"
    assert check([[0], [1]], [-1, -1], 1, 2, tolerance=0.1).status == "rounding"
    assert check([[0], [0]], [-1, -1], 1, 2, tolerance=2).status == "violates"


@pytest.mark.rule("clean-tie")
def test_the_report_says_when_only_clean_ties_are_at_fault():
    verdict = check([[0, 0], [3, 4]], [-1, -1], 5, 2)
    assert (verdict.status, verdict.clean_ties_alone) == ("violates", True)
    assert "exactly ε apart" in verdict.notes()[0]
    assert not check([[0, 0], [3, 4], [3, 3]], [-1, -1, -1], 5, 2).clean_ties_alone


@pytest.mark.rule("doubtful")
@pytest.mark.parametrize(
    ("points", "eps"),
    [([[0], [3e-200]], 1e-200), ([[0], [3e200]], 1e200), ([[1.7e9], [1.7e9 + 10]], 1)],
    ids=["underflow", "overflow", "cancellation"],
)
def test_only_rounding_error_is_accepted(points, eps):
    assert check(points, [0, 0], eps, 2).status == "violates"


@pytest.mark.rule("doubtful-weight")
def test_a_sum_of_weights_may_round():
    # Ten tenths are 1, and add up to 0.9999999999999999.
    points, weights = [[0]] * 10, [0.1] * 10
    assert check(points, [0] * 10, 1, 1, weights=weights).status == "exact"
    assert check(points, [-1] * 10, 1, 1, weights=weights).status == "rounding"
    assert check(points, [-1] * 10, 1, 10, weights=[1] * 10).status == "violates"


@pytest.mark.parametrize(
    ("labels", "options", "differing"),
    [
        # The larger half of a split cluster stands for the cluster.
        ([0, 1, 1, 1], {}, 1),
        ([0, 1, 1, 1], {"core": [1, 1, 1, 1]}, 1),
    ],
)
def test_differing_counts_the_smaller_part_of_a_split(labels, options, differing):
    verdict = check([[0], [0.1], [0.15], [0.16]], labels, 0.1, 1, **options)
    assert verdict.differing == differing


def test_differing_counts_a_change_of_kind_only_where_kinds_were_given():
    # Without the tie between 0 and 0.1, the first point is a border point and not a core point.
    points = [[0], [0.05], [0.1], [0.12], [5]]
    assert check(points, [0, 0, 0, 0, -1], 0.1, 3).differing == 0
    assert check(points, [0, 0, 0, 0, -1], 0.1, 3, core=[0, 1, 1, 1, 0]).differing == 1
    two = [*points, [9], [9], [9]]
    assert check(two, [1, 2, 2, 2, 0, 2, 2, 2], 0.1, 3, answers="kinds").differing == 1


def test_differing_allows_for_dialects():
    points = [*TIE, [0, 0], [9, 0], [10, 0], [11, 0]]
    verdict = check(points, [-1, -1, -1, -1, 0, -1], 1.7, 3, dialects="no-borders")
    assert (verdict.status, verdict.differing) == ("rounding", 3)


def test_differing_adds_flags_to_labels():
    # The squared formula loses the tie, so the far point is noise and the near ones are border.
    points = [[0, 0], [0.8, 1.5], [-1, 0], [-2, 0], [-2, 0]]
    verdict = check(points, [0, -1, 0, 0, 0], 1.7, 3, core=[0, 0, 1, 1, 1])
    assert (verdict.status, verdict.differing) == ("rounding", 2)


def test_differing_keeps_clusters_apart_without_borders():
    points = [*TIE, [9, 0], [10, 0], [19, 0], [20, 0]]
    assert check(points, [-1, -1, 0, 0, 1, 1], 1.7, 2, dialects="no-borders").differing == 2


@pytest.mark.rule("doubtful-weight")
def test_float32_weights_are_summed_in_float32():
    weights = np.array([1.5, 0.49999997], np.float32)
    assert weights.sum() == 2
    assert check(np.zeros((2, 1)), [0, 0], 1, 2, weights=weights).status == "rounding"
    # That does not widen the error bound on distances.
    far = [[1.7e9], [1.7e9 + 10]]
    assert check(far, [0, 0], 1, 2, weights=np.ones(2, np.float32)).status == "violates"


def test_differing_counts_a_border_point_that_was_lost_among_kinds():
    points = [[-0.05], [-0.05], [0], [0.1]]
    assert check(points, [2, 2, 2, 0], 0.1, 3, answers="kinds").differing == 1


def test_differing_does_not_count_a_shared_border():
    # 8 joins the third cluster, as it may. The last five points are dense only by tolerance.
    line = (0, 1, 2, 4, *[30] * 5, 8, 12, 14, 15, 16, *[50] * 4, 54.6)
    labels = [0] * 4 + [1] * 5 + [2] * 5 + [3] * 5
    assert check([[x] for x in line], labels, 4.5, 5, tolerance=0.1).differing == 5
