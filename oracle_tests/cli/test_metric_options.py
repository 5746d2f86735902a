import pytest

POINTS = "x,y\n0,0\n1,1\n9,9\n"
CLUSTER = "cluster p.csv --eps 1.3 --min-pts 2"


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ("", 3),
        ("--metric minkowski --metric-param p=3", 1),  # The cube root of 2 is 1.26.
        ("--metric-param p=inf --metric minkowski", 1),
        ("--metric minkowski --metric-param w=[1,0.5]", 1),
        ("--metric hamming", 0),
        ("--metric ours.py:along --metric-param axis=1", 1),
    ],
)
def test_a_metric_by_name_or_from_a_file(run, options, noise):
    source = "def along(p, q, axis):\n    return abs(p[axis] - q[axis])\n"
    result = run(f"{CLUSTER} {options}", p_csv=POINTS, ours_py=source)
    assert f"{noise} noise" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric jacard", "jaccard"),
        ("--metric missing.py:f", "cannot load"),
        ("--metric minkowski --metric-param 3", "p=3"),
        ("--metric-param p=3", "no metric"),
    ],
)
def test_invalid_metric_options_are_rejected(run, options, message):
    result = run(f"{CLUSTER} {options}", p_csv=POINTS)
    assert result.exit_code == 2
    assert message in result.stderr


def test_check_and_compare(run):
    options = "--eps 1.3 --min-pts 2 --metric minkowski --metric-param p=3"
    result = run(f"check p.csv a.txt {options}", p_csv=POINTS, a_txt="0\n0\n-1\n")
    assert result.exit_code == 0
    assert "as computed" in result.stdout
    assert run(f"compare p.csv a.txt b.txt {options}", b_txt="0\n0\n0\n").exit_code == 1
