"""Every option that a message about delimited text advises exists in the command."""

import pytest

PARAMETERS = "--eps 0.6 --min-pts 2"
POINTS = "a|1|2|b,1.5,1\nc|3|4|d,1.6,1\ne|5|6|f,9.5,1\n"


@pytest.mark.parametrize(
    "command",
    [
        f"cluster p.csv {PARAMETERS}",
        f"check p.csv l.csv {PARAMETERS}",
        f"compare p.csv l.csv l.csv {PARAMETERS}",
        "parameters p.csv l.csv",
        "k-distance p.csv --min-pts 2",
    ],
)
def test_delimiter_option_resolves_the_ambiguity(run, command):
    result = run(command, p_csv=POINTS, l_csv="0\n0\n-1\n")
    assert result.exit_code == 2
    assert "--delimiter bar or --delimiter comma" in result.stderr
    assert run(f"{command} --delimiter comma").exit_code == 0


@pytest.mark.parametrize(
    ("labels", "option"),
    [
        ("a|1|b,0\nc|2|d,0\ne|3|f,-1\n", "--label-delimiter comma"),
        ('cluster,note\n0,a\n0,"\n-1,"\n', "--no-label-quotes"),
    ],
)
def test_label_option_resolves_the_ambiguity(run, labels, option):
    command = f"check p.csv l.csv {PARAMETERS}"
    result = run(command, p_csv="x,y\n1.5,1\n1.6,1\n9.5,1\n", l_csv=labels)
    assert result.exit_code == 2
    assert option in result.stderr
    assert run(f"{command} {option}").exit_code == 0
