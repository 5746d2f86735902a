"""Tests of the files protocol, in which a program reads its points from a file."""

import tempfile

import pytest

from dbscan_spec import conform
from oracle_tests.conformance.subjects import (
    CHAIN,
    FOUR,
    PAIR,
    make_case,
    run_reproduction,
    write_python_program,
)

ARGUMENTS = ["{points}", "{eps}", "{min_pts}"]
CASES = [*FOUR, make_case("one", [3], min_pts=1), make_case("lone", [3]), make_case("none", [])]
# Correct on CASES, none of which has two clusters.
DBSCAN = """
xs, eps, m = [float(x) for x in open(sys.argv[1])], float(sys.argv[2]), int(sys.argv[3])
core = [x for x in xs if sum(abs(x - y) <= eps for y in xs) >= m]
labels = [0 if any(abs(x - y) <= eps for y in core) else -1 for x in xs]
out = open(sys.argv[4].removeprefix('--out='), 'w') if sys.argv[4:] else sys.stdout
"""


def run_program(tmp_path, code, *extra_arguments, **options):
    command = [
        *write_python_program(tmp_path, f"{DBSCAN}{code}\nout.close()"),
        *ARGUMENTS,
        *extra_arguments,
    ]
    return conform(command, protocol="files", **{"cases": CASES, "shrink": False} | options)


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("for x in labels: print(x, file=out)", {}),
        ("print(*labels, file=out)", {}),
        ("print(*labels, sep=',', file=out)", {}),
        ("for x in labels: print(x, end=',', file=out)", {}),
        ("print(labels, file=out)", {}),
        ("print('\"x\"', *labels, sep='\\n', file=out)", {}),
        ("for row in [('x', 'cluster'), *zip(xs, labels)]: print(*row, sep=',', file=out)", {}),
        ("for row in zip(xs, labels): print(*row, sep=',', file=out)", {"label_column": 2}),
        ("for x in labels: print(x + 1, file=out)", {"noise_label": 0}),
        ("for x, c in zip(xs, labels): print(c + 1 + (x in core), file=out)", {"answers": "kinds"}),
        ("json.dump({'labels': labels}, out)", {}),
    ],
)
def test_common_label_file_formats_are_accepted(tmp_path, code, options):
    report = run_program(tmp_path, code, "{labels}", **options)
    assert report.ok, str(report)
    assert report.counts["passed"] >= 6


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("for x, c in zip(xs, labels): print(x, x, c, sep=',')", "--label-column"),
        ("print('cluster,kind', *(f'{c},{c + 1}' for c in labels), sep='\\n')", "kinds"),
        ("print('id,cluster'); [print(p, labels[p], sep=',') for p in (2, 0, 3, 1)]", "order"),
    ],
)
def test_ambiguous_table_raises_with_advice(tmp_path, code, advice):
    with pytest.raises(ValueError, match=f"cannot tell how to read.*{advice}"):
        run_program(tmp_path, code, cases=CHAIN)


def test_the_last_column_is_found_in_any_number_of_dimensions(tmp_path):
    program = write_python_program(
        tmp_path, "for row in open(sys.argv[1]): print(f'{row.strip()},-1')"
    )
    cases = [
        make_case(f"far-{n}-{d}", [[5 * p] * d for p in range(n)]) for n in (1, 3) for d in (1, 3)
    ]
    report = conform([*program, *ARGUMENTS], protocol="files", cases=cases, label_column="last")
    assert report.counts["passed"] == 4


def test_placeholders_without_files_protocol_are_rejected():
    with pytest.raises(ValueError, match="add --protocol files"):
        conform(["program", *ARGUMENTS])


def test_standard_output_is_read_only_without_a_labels_file(tmp_path):
    assert run_program(tmp_path, "for x in labels: print(x)").ok
    assert run_program(tmp_path, "print('Done'); json.dump(labels, out)", "--out={labels}").ok


def test_kind_column_is_validated(tmp_path):
    code = "print('cluster,kind', *(f'{x},border' for x in labels), sep='\\n')"
    assert "core-flags" in run_program(tmp_path, code, cases=PAIR).rules


def test_fault_messages_omit_temporary_directory(tmp_path):
    unwritten = run_program(tmp_path, "out.close(); os.remove(sys.argv[4])", "{labels}", cases=PAIR)
    assert unwritten.outcomes[0].message == "the program did not write {labels}"
    message = (
        run_program(tmp_path, "print('0\\n0.5', file=out)", "{labels}", cases=PAIR)
        .outcomes[0]
        .message
    )
    assert message.startswith("{labels}")


@pytest.mark.parametrize("extra_arguments", [[], ["--out={labels}"]])
def test_a_failure_is_shrunk_and_reproduced(tmp_path, extra_arguments):
    code = "for x in labels: print(-1, file=out)"
    negative = make_case("negative", -1 - CHAIN.points, min_pts=3)
    for shrink in (True, False):
        (failure,) = run_program(
            tmp_path, code, *extra_arguments, cases=negative, shrink=shrink
        ).failures
        assert (len(failure.got) < 4) is shrink
        assert list(map(int, run_reproduction(failure).split())) == failure.got


def test_special_characters_in_temporary_path_are_not_interpreted(tmp_path, monkeypatch):
    (directory := tmp_path / "a b's $(c) {eps}").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    assert run_program(tmp_path, "json.dump(labels, out)", "--out={labels}", cases=PAIR).ok
    with pytest.raises(ValueError, match="taken for code"):
        conform(["sh", "-c", "true {points} {eps} {min_pts}"], protocol="files", cases=PAIR)
    assert not list(directory.iterdir())


def test_command_with_missing_placeholder_is_rejected():
    with pytest.raises(ValueError, match=r"lacks \{min_pts\}"):
        conform(["program", "{points}", "{eps}", "{minpts}"], protocol="files")
