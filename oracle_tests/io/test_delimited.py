import re

import numpy as np
import pytest

from dbscan_spec.io.table import sample_row_indices

THREE_POINTS = [[1, 1], [1.5, 1.2], [2, -1]]
BODY = "1,1\n1.5,1.2\n2,-1\n"

SAME_THREE_POINTS = {
    "no header": BODY,
    "no last newline": BODY.strip(),
    "Excel": "\ufeffx,y\r\n1,1\r\n1.5,1.2\r\n2,-1\r\n",
    "old Mac": "x,y\r1,1\r1.5,1.2\r2,-1\r",
    "decimal commas": "1;1\n1,5;1,2\n2;-1\n",
    "decimal commas and tabs": "x\ty\n1\t1\n1,5\t1,2\n2\t−1\n",
    "decimal commas and spaces": "1,0 1,0\n1,5 1,2\n2,0 -1,0\n",
    "quoted decimal commas": 'x,y\n1,1\n"1,5","1,2"\n2,-1\n',
    "sep line": "sep=;\nx;y\n1;1\n1.5;1.2\n2;-1\n",
    "sep line above numbers": "sep=,\n" + BODY,
    "aligned": "   x     y\n 1.0   1.0\n 1.5\t 1.2  \n 2.0  -1.0\n",
    "spaces after commas": 'x, y, name\n1, 1, "a, b"\n1.5, 1.2, "c"\n2, -1, "d"\n',
    "pipes": "x|y\n1|1\n1.5|1.2\n2|-1\n",
    "psql": "  x  |  y  \n-----+-----\n   1 |   1\n 1.5 | 1.2\n   2 |  -1\n(3 rows)\n\n",
    "all quoted": '"x","y"\n"1","1"\n"1.5","1.2"\n"2","-1"\n',
    "R write.csv": '"","x","y"\n"1",1,1\n"2",1.5,1.2\n"3",2,-1\n',
    "R write.csv2": '"";"V1";"V2"\n"1";1;1\n"2";1,5;1,2\n"3";2;-1\n',
    "R write.table": '"a" "b"\n"7" 1 1\n"3" 1.5 1.2\n"9" 2 -1\n',
    "R write.table unquoted": "a b\n1 1 1\n2 1.5 1.2\n3 2 -1\n",
    "R numbered header": '"1","2"\n' + BODY,
    "pandas": ",0,1\n0,1.0,1.0\n1,1.5,1.2\n2,2.0,-1.0\n",
    "pandas without index": "0,1\n1.0,1.0\n1.5,1.2\n2.0,-1.0\n",
    "pandas twice": ",Unnamed: 0,a,b\n0,5,1,1\n1,9,1.5,1.2\n2,3,2,-1\n",
    "pandas with labels": "0,1,label\n1.0,1.0,0\n1.5,1.2,0\n2.0,-1.0,1\n",
    "NumPy": "# x y\n1.0e+00 1.0e+00\n1.5e+00 1.2e+00\n2.0e+00 -1.0e+00\n",
    "NumPy with an id": "# id label x y\n4 1 1 1\n5 1 1.5 1.2\n9 1 2 -1\n",
    "ELKI": "####\n## Size: 30\n1 1 Noise\n\n## Cluster: a\n1.5 1.2 a\n2 -1 a\n",
    "commented-out row": "1,1\n#7,7\n# 8,8\n1.5,1.2\n2,-1\n",
    "prose comment": "# cluster data\n1 1\n1.5 1.2\n2 -1\n",
    "hash header": "#,a,b\n1,1,1\n2,1.5,1.2\n3,2,-1\n",
    "hash ids": "name,x,y\n#1,1,1\n#2,1.5,1.2\n#3,2,-1\n",
    "titles": "Survey of 2024\nBy Ann, Bo, Cy\n\nx,y\n" + BODY,
    "title as wide as the table": "Survey, north\n\nwidth,height\n" + BODY,
    "padded title": "Survey,\n,\nwidth,height\n" + BODY,
    "facts above the header": "Count,3\nx,y\n" + BODY,
    "title and no header": "My survey\n" + BODY,
    "empty rows": "\nx,y\n\n1,1\n,\n1.5,1.2\n2,-1\n,\n\n",
    "trailing delimiters": "x,y,\n1,1,\n1.5,1.2,\n2,-1,\n",
    "trailing delimiters below the header": "a,b\n1,1,\n1.5,1.2,\n2,-1,\n",
    "cell over several lines": 'name,x,y\n"a\n\n# 9,9\nb",1,1\n5" pipe,1.5,1.2\nc,2,-1\n',
    "semicolons in names": "a;b,1,1\nc;d,1.5,1.2\ne;f,2,-1\n",
    "numbers in names": "Bus 12 A,1,1\nBus 7 B,1.5,1.2\nBus 9 C,2,-1\n",
    "dates": "when,a,b\n2024-01-02 10:00,1,1\n2024-01-03 10:00,1.5,1.2\n2024-01-04 10:00,2,-1\n",
    "our own output": "x,y,cluster,kind\n1,1,0,core\n1.5,1.2,0,border\n2,-1,-1,noise\n",
    "names that end in numbers": "name\tx\ty\nBus 7\t1\t1\nBus 9\t1.5\t1.2\nBus 3\t2\t-1\n",
    "title over numbered columns": "My results\n\n0 1\n1.0 1.0\n1.5 1.2\n2.0 -1.0\n",
    "every row over two lines": '"a\nb",1,1\n"c\nd",1.5,1.2\n"e\nf",2,-1\n',
    "pandas printed": "     a    b\n0  1.0  1.0\n1  1.5  1.2\n2  2.0 -1.0\n",
    "sodium": "Na,Mg\n" + BODY,
    "code fence": f"```csv\nx,y\n{BODY}```\n",
}


@pytest.mark.parametrize("text", SAME_THREE_POINTS.values(), ids=SAME_THREE_POINTS)
def test_common_formats_give_the_same_points(read, text):
    assert read(text).values.tolist() == THREE_POINTS


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("a;b\n1,5;1,2\n", [[1.5, 1.2]]),
        ("Berlin,52.5,13.4\nParis,48.9,2.4\n", [[52.5, 13.4], [48.9, 2.4]]),
        ("oak,1,2\nelm,3,4\noak,5,6\n", [[1, 2], [3, 4], [5, 6]]),
        ("A,1,1\n", [[1, 1]]),
        ("1,2\n2,2\n25,80\n", [[1, 2], [2, 2], [25, 80]]),
        ("0,0,0\n5,5,5\n12,12,5\n", [[0, 0, 0], [5, 5, 5], [12, 12, 5]]),
        ("0,0\n1,0\n2,0\n3,0\n", [[0, 0], [1, 0], [2, 0], [3, 0]]),
        ("0\n1\n2\n", [[0], [1], [2]]),
        ("1\n2\n3\n4\n10\n", [[1], [2], [3], [4], [10]]),
        ("row,col\n7,3\n8,3\n", [[7, 3], [8, 3]]),
        ('x,y\n"1,234.5",2\n"2,000",3\n', [[1234.5, 2], [2000, 3]]),
        ("x;y\n1.234,5;2\n2.000;1 000 000\n", [[1234.5, 2], [2000, 1e6]]),
        ("x;y\n1,500;1,250\n", [[1.5, 1.25]]),
        ("x,y\n1.500,1.250\n", [[1.5, 1.25]]),
        ("x\n1 234\n2 500\n", [[1234], [2500]]),
    ],
)
def test_nearly_ambiguous_files_are_parsed_correctly(read, text, points):
    assert read(text).values.tolist() == points


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "has no points"),
        ("# only a comment\n", "is empty"),
        ("x,y\n1,1\n2,\n", "line 3, column y is empty"),
        ("x,y\n1,nan\n", "line 2, column y is 'nan'"),
        ("x,y\n1,1\n-inf,1\n", "line 3, column x is '-inf'"),
        ("a,b\n1,1\n1_0,1\n", "line 3, column a is '1_0'"),
        ("a,b\n1,1\n2,two\n3,3\n", "line 3, column b is 'two'"),
        ("a,b\n1,NA\n2,NA\n", "line 2, column b is 'NA'"),
        ("1,1\n#DIV/0!,2\n3,3\n", "line 2, column 1 is '#DIV/0!'"),
        ("#N/A,#N/A\n1,1\n", "line 1, column 1 is '#N/A'"),
        ("1\n#WERT!\n3\n", "line 2, column 1 is '#WERT!'"),
        ("1,1\n#####,2\n", "line 2, column 1 is '#####'"),
        ("oops,2\n1,1\n3,3\n", "line 1, column 1 is 'oops'"),
        ("oops,\n1,1\n3,3\n", "line 1, column 1 is 'oops'"),
        ("NA,NA\n1,1\n", "line 1, column 1 is 'NA'"),
        (",1.5\n1.5,1\n2.5,1\n", "line 1, column 1 is empty"),
        ("A,,\nB,1,1\nC,2,2\n", "line 1, column 2 is empty"),
        ("1.2x\n1\n2\n", "line 1, column 1 is '1.2x'"),
        ("a,b\nm,km\n1,1\n2,2\n", "line 2, column a is 'm'"),
        ("x\n1\n\n2\n", "line 3, column x is empty"),
        ('x\n1\n2\n""\n', "line 4, column x is empty"),
        ('x\n""\n1\n2\n', "line 2, column x is empty"),
        ("x,y\n1,1\n2\n3,3\n", "line 3 has 1 cell, but the table has 2 columns: column y is"),
        ("x,y\n1,1\n2,2,2\n", "line 3 has 3 cells"),
        ("1.5\n1,1\n2,2.5\n", "line 1 has 1 cell"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 cells"),
        ('a,x\nb,1\n"c,2\nd,3\n', "line 3: a quoted cell is not closed"),
        ("x;y\n1,5;2,5\n3.5;1\n", "line 3, column x is '3.5': the other numbers have ','"),
        ("x;y\n1,5;1.234\n", "'1.234', which may mean 1.234 or 1234"),
        ('x,y\n"1,234",5\n', "'1,234', which may mean 1.234 or 1234"),
        ("A,1,1\n#B,2,2\nC,3,3\n", "line 2 starts with '#B', so it may be a comment or a row"),
        ("id,x\nA,1\nB,2\nTotal,3\n", "line 4, column id is 'Total'"),
        ("1,2\n2,4.5\n3,1\n4,1\n10,8.5\n", "line 5 is the sum of the rows above"),
        ("id,x\nA,1\nB,3\n,4\n", "line 4 is the sum of the rows above"),
        ("lon,lat\n13,4;52,5\n", "line 1 has 1 cell"),
        ("x\n1e400\n", "outside the range of float64"),
        ("x\n1e-400\n", "outside the range of float64"),
        ("x\n1e" + "9" * 900, "outside the range of float64"),
        ("x\n1." + "0" * 1000, "the limit for a number is 1,000 characters"),
        ("x,y\né,1\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("x,y\n1,1\n".encode("utf-16-le"), "NUL bytes"),
    ],
    ids=lambda value: ascii(value)[:30],
)
@pytest.mark.rule("valid-input")
def test_an_invalid_cell_is_reported_with_its_location(read, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text)


@pytest.mark.parametrize(
    ("text", "advice", "option", "points"),
    [
        ("0,1\n2,3\n", "--header or --no-header", {"header": True}, [[2, 3]]),
        ("0,1\n2.5,3.5\n", "--header or --no-header", {"header": False}, [[0, 1], [2.5, 3.5]]),
        ("0,1\n0.5,2\n", "--header or --no-header", {"header": False}, [[0, 1], [0.5, 2]]),
        ("site,2019,2020\na,3,4\n", "--header or --no-header", {"header": True}, [[3, 4]]),
        ("My results\n\n0\n0.5\n", "--header or --no-header", {"header": True}, [[0.5]]),
        ("mass (kg)\n1,5\n2,5\n", "--decimal comma", {"decimal": ","}, [[1.5], [2.5]]),
        ("My points\n1,5\n2,5\n", "--decimal point", {"decimal": "."}, [[1, 5], [2, 5]]),
        ("0\n0.5\n", "--header or --no-header", {"header": True}, [[0.5]]),
        ("2019,2020\n" + "1.5,2.5\n" * 20, "--header", {"header": True}, [[1.5, 2.5]] * 20),
        ("x\n1,5\n2,5\n", "--decimal comma", {"decimal": ","}, [[1.5], [2.5]]),
        ("x\n1 234,5\n", "--decimal comma", {"decimal": ","}, [[1234.5]]),
        ("1,5\n2\n3,5\n", "--decimal comma", {"decimal": ","}, [[1.5], [2], [3.5]]),
        ("1,5\n2,05\n", "--decimal point", {"decimal": "."}, [[1, 5], [2, 5]]),
        ("a;b\n1.234;5\n", "--decimal point", {"decimal": ","}, [[1234, 5]]),
        ("a\tb\n7.000\t5\n20\t5\n", "--decimal comma", {"decimal": ","}, [[7000, 5], [20, 5]]),
        ("a\tb\n1,234\t5\n", "--decimal comma", {"decimal": "."}, [[1234, 5]]),
        ("name,\tx\nA,\t1.5\n", "--delimiter comma", {"delimiter": "comma"}, [[1.5]]),
        ("id,x\nA,1\nTotal,2\n", "--keep-totals", {"keep_totals": True}, [[1], [2]]),
        ("7 days, 2 sites, 1\n1,2\n3,4\n", "line 1", {"skip_lines": 1}, [[1, 2], [3, 4]]),
    ],
)
def test_the_suggested_option_resolves_an_ambiguous_file(read, text, advice, option, points):
    with pytest.raises(ValueError, match=advice):
        read(text)
    assert read(text, **option).values.tolist() == points


def test_header_option_accepts_any_commented_header(read):
    points = read("# height mass\n1 2\n3 4\n", header=True, columns="mass")
    assert points.values.tolist() == [[2], [4]]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("rows", [3, 600])
def test_integers_beyond_float64_stay_exact(read, rows):
    big = 2**53 + 1
    text = "t,x\n" + "0,0.5\n" * rows + f"{big},0.1\n{10**30 + 1},0.2\n" + "0,0.5\n" * rows
    assert read(text).values[rows : rows + 2].tolist() == [[big, 0.1], [10**30 + 1, 0.2]]
    assert read("t\n" + f"{big}\n" * rows).values.tolist() == [[big]] * rows


LARGE = np.random.default_rng(0).normal(0, 9, (1500, 2)).round(4).tolist()
STYLES = {
    "plain": lambda i, x, y: f"{x},{y}",
    "ids": lambda i, x, y: f'"p, {i}",{x},{y}',
    "quoted": lambda i, x, y: f'"{x}","{y}"',
    "semicolons": lambda i, x, y: f"p.{i};" + f"{x};{y}".replace(".", ","),
    "semicolons alone": lambda i, x, y: f"{x};{y}".replace(".", ","),
    "quoted commas": lambda i, x, y: f'"{x}"|"{y}"'.replace(".", ",").replace("|", ","),
    "aligned": lambda i, x, y: f"{x:>12} {y:>12}  c{i % 3}",
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_a_large_file_is_read_in_bulk_to_the_same_numbers(read, style):
    points = read("\n".join(style(i, x, y) for i, (x, y) in enumerate(LARGE)))
    assert points.values.tolist() == LARGE
    assert len(points.table.bulk_parsed_columns) == 2


@pytest.mark.parametrize(
    ("style", "bad"),
    list(
        zip(
            STYLES.values(),
            ["nan", "inf", "1e-999", "abc", "1.5.5", "", "0." + "1" * 1000],
            strict=True,
        )
    ),
    ids=STYLES,
)
def test_a_bad_cell_outside_the_sample_is_found(read, style, bad):
    rows = [style(i, x, bad if i == 700 else y) for i, (x, y) in enumerate(LARGE)]
    assert 700 not in sample_row_indices(len(rows))
    with pytest.raises(ValueError, match="line 701, column"):
        read("\n".join(rows))


def test_a_long_row_outside_the_sample_is_found(read):
    rows = [f"{x},{y}" + ",3" * (i == 700) for i, (x, y) in enumerate(LARGE)]
    with pytest.raises(ValueError, match="line 701 has 3 cells"):
        read("\n".join(rows))


@pytest.mark.parametrize("name", ["#B", "# 2 bus", "//host/b", "% fat"])
@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_row_that_starts_like_a_comment_requires_the_option(read, name, index):
    rows = ["A,1,1\n", "C,3,3\n"]
    rows.insert(index, f"{name},2,2\n")
    text = "name,x,y\n" + "".join(rows)
    with pytest.raises(ValueError, match=f"line {index + 2} .* --comments .* --no-comments"):
        read(text)
    assert read(text, comments=True).values.tolist() == [[1, 1], [3, 3]]
    assert read(text, comments=False).values[index].tolist() == [2, 2]


def test_every_row_may_start_like_a_comment(read):
    assert read("path,x\n//a,1\n//b,2\n").values.tolist() == [[1], [2]]


def test_a_comment_above_the_header_is_never_a_row(read):
    assert read("# version,2\nname,x\nA,1\nB,5\n").values.tolist() == [[1], [5]]


def test_quotes_as_write_table_escapes_them(read):
    points = read('"name" "x" "y"\n"1" "The \\"Bell\\"" 1.5 2\n"2" "b" 3 4\n', names="name")
    assert points.values.tolist() == [[1.5, 2], [3, 4]]
    assert points.create_problem(1, 1).get_point_name(0) == 'The "Bell"'


def test_a_backslash_may_end_a_quoted_cell(read):
    assert (
        read('path,x\n"C:\\a\\",1\n"D:\\",2\n').create_problem(1, 1).get_point_name(0) == "C:\\a\\"
    )


@pytest.mark.parametrize("rows", [1, 500])
def test_tab_separated_text_that_is_never_quoted(read, rows):
    text = 'site\tx\n"Old" mill\t1.5\n"Unclosed\t2\n' + "a\t3\n" * rows
    points = read(text, names="site")
    assert points.values[:3].tolist() == [[1.5], [2], [3]]
    assert points.create_problem(1, 1).get_point_name(0) == '"Old" mill'


def test_a_markdown_table(read):
    text = "| x | y |\n|---|:--:|\n| 1.5 | 2 |\n| 3 | 4 |\n"
    assert read(text).values.tolist() == [[1.5, 2], [3, 4]]


def test_too_many_titles_name_the_option(read):
    with pytest.raises(ValueError, match="--skip-lines"):
        read("Some title\n" * 150 + "x,y\n1,2\n")
