from pathlib import Path

import pytest

PARAMETERS = " --eps 0.6 --min-pts 3"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((f"explain{PARAMETERS} -o", f"a.{end}") for end in ("pdf", "DOCX", "tex", "html", "csv")),
        *(
            (f"cluster five.csv{PARAMETERS} -o", f"a.{end}")
            for end in ("feather", "docx", "csv.bz2", "7z")
        ),
        (f"cluster five.csv{PARAMETERS} --json -o", "a.csv"),
        ("conform sklearn-kd-tree --groups examples --junit", "a.html"),
        ("conform sklearn-kd-tree --groups examples --write-known-failures", "a.yaml"),
    ],
)
def test_the_suffix_of_another_format_is_rejected(run, command, name):
    result = run(f"{command} {name}")
    assert (result.exit_code, Path(name).exists()) == (2, False)
    assert "end its name in" in result.stderr


@pytest.mark.parametrize("command", ["explain", "cluster five.csv"])
@pytest.mark.parametrize("name", ["result", "a.txt", "a.OUT", "eps0.6", "eps1.5km", "v1.x/result"])
def test_an_unknown_suffix_gets_the_default_format(run, command, name):
    Path("v1.x").mkdir()
    assert run(f"{command}{PARAMETERS} -o {name}").exit_code == 0
    assert Path(name).read_text(encoding="utf-8") == run(command + PARAMETERS).stdout
