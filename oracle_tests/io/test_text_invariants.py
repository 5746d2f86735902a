"""The delimiter gives the table one width, and no line that parses as a row is dropped."""

import csv
import io
import os
import re
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

TABLE_COUNT = int(os.environ.get("FUZZ_ROUNDS", 120))
POINTS = [[1.5, 2.5], [1.6, 2.5], [9, 8.5]]


def format_rows(*templates):
    """Return a line for each of POINTS; the templates are used in rotation."""
    return "".join(
        templates[index % len(templates)].format(x=x, y=y, i=index + 1) + "\n"
        for index, (x, y) in enumerate(POINTS)
    )


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "Alice,{x},{y},red|{i}"),
        ("", "Alice {x} {y} red|{i}"),
        ("", "gi|12{i}|ref|A,{x},{y}"),
        ("gene,x,y\n", "gi|12{i}|ref|A,{x},{y}"),
        ("gene,x,y\n", "gi|12{i}|7|8|A,{x},{y}"),
        ("gene;x;y\n", "a\t{i}\tb;{x};{y}"),
        ("gene|x|y\n", "a;{i};2;3;b|{x}|{y}"),
        ("name,x,y,source\n", 'A,{x},{y},"Smith; 2019; Nature"'),
        ("", 'A,{x},{y},"Smith; 2019; Nature"'),
        ("name,x,y,source\n", "A,{x},{y},Smith; 2019; Nature"),
        ("name x y source\n", 'A {x} {y} "Smith, 2019, Nature"'),
    ],
)
def test_delimiter_inside_text_cells_is_not_chosen(read, header, template):
    assert read(header + format_rows(template)).values.tolist() == POINTS


@pytest.mark.parametrize("template", ["a|1|2|b,{x},{y}", "a;{i};b,{x},{y}", "a 1 2 b,{x},{y}"])
def test_two_usable_delimiters_require_the_option(read, template):
    text = format_rows(template)
    with pytest.raises(ValueError, match=r"more than one delimiter.*--delimiter comma"):
        read(text)
    assert read(text, delimiter="comma").values.tolist() == POINTS


@pytest.mark.parametrize(
    "text", ["a 1 5 b|1.5\nc 2 5 d|3.5\n", "Survey, north\n1,5\ta;1\n3,5\ta;2\n"]
)
def test_single_coordinate_does_not_lose_to_numbers_in_text(read, text):
    with pytest.raises(ValueError, match="more than one delimiter"):
        read(text)


@pytest.mark.parametrize(
    ("header", "templates"),
    [
        ("x,y,note\n", ["{x},{y},same", '{x},{y},"', '{x},{y},"']),
        ("", ['{x},{y},"']),
        ("x;y;note\n", ['{x};{y};"', "{x};{y};other"]),
        ("x y note\n", ['{x} {y} "', "{x} {y} other"]),
        ("name\tx\ty\n", ['"big\t{x}\t{y}', "b\t{x}\t{y}", '5"\t{x}\t{y}']),
        ("x\ty\tnote\n", ['{x}\t{y}\t"big', '{x}\t{y}\t5"', "{x}\t{y}\tc"]),
        ("name\tx\ty\tnote\n", ['"big\t{x}\t{y}\ta', "b\t{x}\t{y}\tb", 'c\t{x}\t{y}\t5"']),
    ],
)
def test_rows_between_unpaired_quotes_require_the_option(read, header, templates):
    text = header + format_rows(*templates)
    with pytest.raises(ValueError, match=r"may be separate rows.*--no-quotes"):
        read(text)
    assert read(text, quotes=False).values.tolist() == POINTS


def test_quotes_option_keeps_rows_inside_a_cell(read):
    text = 'x,y,note\n1,2,"was\n3,4,then"\n5,6,a\n'
    assert read(text, quotes=True).values.tolist() == [[1, 2], [5, 6]]


def test_unpaired_quotes_outside_the_sample_are_found(read):
    rows = [f"{index}.5,1,a\n" for index in range(4000)]
    rows[700:702] = ['1,1,"\n'] * 2
    with pytest.raises(ValueError, match="lines 702 to 703 may be separate rows"):
        read("x,y,note\n" + "".join(rows))


@pytest.mark.parametrize("mark", ["#", "# ", "//", "% "])
def test_comment_mark_before_a_numeric_id_requires_the_option(read, mark):
    text = "id,x,y\n" + format_rows("{i},{x},{y}", mark + "{i},{x},{y}")
    with pytest.raises(ValueError, match=r"line 3 .* --comments .* --no-comments"):
        read(text)
    assert read(text, comments=False).values.tolist() == POINTS
    assert read(text, comments=True).values.tolist() == POINTS[::2]


@pytest.mark.parametrize("line", ["#B,2,,a", '#B,2,2,"', "#B,2,2,a,"])
def test_irregular_row_with_a_comment_mark_is_not_skipped(read, line):
    with pytest.raises(ValueError, match=r"line 3 .* --comments"):
        read(f"name,x,y,note\nA,1,1,a\n{line}\nC,3,3,a\n")


@pytest.mark.parametrize("mark", ["# ", "% "])
def test_table_whose_rows_all_start_like_comments_requires_the_option(read, mark):
    text = "name,x,y\n" + format_rows(mark + "a,{x},{y}")
    with pytest.raises(ValueError, match="--no-comments"):
        read(text)
    assert read(text, comments=False).values.tolist() == POINTS


def test_quote_after_another_delimiter_opens_no_cell(read):
    text = "x\ty\tnote\n" + format_rows('{x}\t{y}\tsaid "no', '{x}\t{y}\t5"')
    assert read(text).values.tolist() == POINTS


def test_row_above_an_empty_line_is_not_skipped_as_a_title(read):
    with pytest.raises(ValueError, match=re.escape("may be a title or a row: give --skip-lines 1")):
        read("a b c 1.5 2\n\nd e f 3.5 4\ng h i 5.5 6\n")


FRAGMENTS = [*",;|\t \"'#\\\n", "//", "% ", ", ", "; ", "oak", "Smith", "ref", "é", "12", "2019"]
TEXT_CELLS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=6).map("".join)
# A cell without a letter could be a number or a missing value, which is another matter.
NAMES = TEXT_CELLS.map(lambda text: text if re.search("[a-z]", text) else text + "elm")
COORDINATES = st.integers(-9999, 9999).map(lambda hundredths: hundredths / 100)


@st.composite
def generate_table(draw, allow_ambiguous):
    """Return points, a text that holds them beside text cells, and the options that describe it.

    A line that starts with a comment mark, and a literal quote that starts an unquoted cell, have
    two readings. They occur only if ``allow_ambiguous``; elsewhere in a cell both always occur.
    """
    points = draw(st.lists(st.lists(COORDINATES, min_size=2, max_size=2), min_size=2, max_size=8))
    delimiter = draw(st.sampled_from(",;\t|"))
    mark = draw(st.sampled_from("." if delimiter == "," else ".,"))
    rows = [[str(value).replace(".", mark) for value in point] for point in points]
    header = ["x", "y"]
    for column_name in draw(st.sampled_from([["name"], ["note"], ["name", "note"]])):
        index = 0 if column_name == "name" else len(header)
        header.insert(index, column_name)
        # A shared pattern gives another delimiter candidate the same count in every row.
        pattern = draw(st.none() | NAMES)
        for letter, row in zip("abcdefgh", rows, strict=False):
            row.insert(index, pattern + letter if pattern else draw(NAMES))
    has_header = draw(st.sampled_from([True, True, False]))
    rows = [header] * has_header + rows
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, None]))
    options = {"header": has_header, "comments": False, "quotes": quoting is not None}
    options["delimiter"] = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}[delimiter]
    if not allow_ambiguous:
        for row in rows if quoting != csv.QUOTE_ALL else ():
            row[0] = re.sub(r"^(?=\s*(#|//|% ))", "a", row[0])
        if quoting is None:
            rows = [[re.sub('^(?= *")', "a", cell) for cell in row] for row in rows]
    if quoting is None:  # Databases and scripts join cells without quoting them.
        lines = (delimiter.join(re.sub(f"[{delimiter}\n]", "_", c) for c in row) for row in rows)
        return points, "\n".join(lines), options
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, quoting=quoting).writerows(rows)
    return points, stream.getvalue(), options


@pytest.mark.slow
@pytest.mark.parametrize("allow_ambiguous", [False, True])
def test_generated_tables_give_the_clean_points_or_an_error(read, allow_ambiguous):
    outcomes = Counter()

    @settings(
        max_examples=TABLE_COUNT,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(generate_table(allow_ambiguous))
    def check_table(table):
        points, text, options = table
        for outcome, given_options in (("read", {}), ("read with options", options)):
            try:
                values = read(text, **given_options).values.tolist()
            except ValueError as error:
                message = str(error)
            else:
                assert values == points
                outcomes[outcome] += 1
                return
            # An error from inside a library would not name the file.
            assert "file" in message
        outcomes["rejected"] += 1

    check_table()
    read_count = outcomes["read"] + outcomes["read with options"] * allow_ambiguous
    assert read_count > 0.95 * outcomes.total(), outcomes


@pytest.mark.parametrize(
    "text",
    [
        "1,5 P1\n2,5 P2\n",
        "Survey, north\n1,5 a;1\n2,5 a;2\n",
        "Survey of the field, north\n1,5 a;1\n2,5 a;2\n",
    ],
)
def test_decimal_comma_between_spaces_is_not_split(read, text):
    with pytest.raises(ValueError, match=r"more than one delimiter.*--delimiter space"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x name\n1,5 P1\n2,5 P2\n", [[1.5], [2.5]]),
        ("x,address\n1,5 Main St\n2,7 High St\n", [[1], [2]]),
        ('name note x\n"a b" c 1\n"d e" "f\tg" 2\nh i 3\n', [[1], [2], [3]]),
    ],
)
def test_header_decides_between_spaces_and_another_delimiter(read, text, expected):
    assert read(text).values.tolist() == expected


def test_single_letter_name_in_a_numeric_header_requires_the_option(read):
    text = "x,10,20\noak,1,2\nelm,3,4\n"
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True, columns="2-3").values.tolist() == [[1, 2], [3, 4]]


def test_quotes_in_text_cells_do_not_mark_a_header(read):
    text = '"Mill St, 2",15,11,"""Old"" oak"\nP2,2,7,a\nP3,27,7,b\n'
    assert read(text).values.tolist() == [[15, 11], [2, 7], [27, 7]]


@pytest.mark.parametrize("header", ["name|x|y\n", " name | x | y\n------+---+---\n"])
def test_psql_output_has_no_quoting_and_no_comments(read, header):
    text = header + format_rows('"Old" mill|{x}|{y}', "#2|{x}|{y}", '"|{x}|{y}') + "(3 rows)\n\n"
    assert read(text).values.tolist() == POINTS


@pytest.mark.parametrize("delimiter", " \t,")
def test_escaped_quote_before_a_space_stays_in_its_cell(read, delimiter):
    rows = [['"name"', '"x"'], [r'"11\" pipe"', "1.5"], [r'"C:\data"', "2.5"]]
    points = read("".join(delimiter.join(row) + "\n" for row in rows))
    assert points.values.tolist() == [[1.5], [2.5]]
    assert points.table.get_cell_texts(0) == ['11" pipe', r"C:\data"]
