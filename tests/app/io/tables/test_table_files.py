import csv
import gzip
import io
import os
import stat

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm
from tscm._util.files import replacing
from tscm.data.preparing import prepare

CLEAN = pd.DataFrame(
    {
        "home town": ["Zürich", "None", "Oslo, N", "Zürich"],
        "age": [31, 45, 27, 1200],
        "income": [1234.5, np.nan, -0.25, 1234567.75],
    }
)
TEXT = CLEAN.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
SAVED = {
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs and decimal commas": CLEAN.to_csv(index=False, sep="\t", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "pipes": CLEAN.to_csv(index=False, sep="|"),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "all quoted": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "row labels": CLEAN.to_csv(),
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "spaces after commas": CLEAN.to_csv(index=False, sep="|", na_rep="?")
    .replace("Oslo, N", '"Oslo, N"')
    .replace("|", ", "),
    "empty rows": "\n\n" + TEXT.replace("\n", "\n,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in TEXT.splitlines()),
    "title": "Survey of 2024\nSecond wave,,\n\n" + TEXT,
    "quoted title of two lines": '"Survey\nof 2024",,\n' + TEXT,
    "separator hint": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "total and note": TEXT + "Total,1303,1235802\n\nSource: the town hall\n",
    "a short note": TEXT + "Saved by hand\n",
    "thousands": TEXT.replace("1234567.75", '"1,234,567.75"').replace("1200", '"1,200"'),
    "German thousands": CLEAN.to_csv(index=False, sep=";", decimal=",")
    .replace("1234567", "1.234.567")
    .replace("1200", "1.200"),
    "comment with commas": "# saved on Monday, by hand, twice\n#again, twice, over\n" + TEXT,
    "comment with an open quote": '# in inches,"\n' + TEXT + "Source: the town hall\n",
    "comment among the rows": TEXT.replace("\nNone", "\n# second day, early\nNone"),
    "R's write.table": CLEAN.to_csv(sep=" ", na_rep="NA", quoting=csv.QUOTE_NONNUMERIC).removeprefix('"" '),
    "R's write.table with tabs": CLEAN.to_csv(sep="\t").removeprefix("\t"),
    "Tetrad's missing cells": CLEAN.to_csv(index=False, sep="\t", na_rep="*"),
    "code fence": f"```csv\n{TEXT}```\n",
    "currency": TEXT.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
}


def read(tmp_path, text, /, **options):
    (tmp_path / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return tscm.read_table(tmp_path / "table.csv", **options)


def assert_same(found, expected=CLEAN):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_clean_table(way, tmp_path):
    assert_same(read(tmp_path, SAVED[way]))


@pytest.mark.parametrize(
    "name", ["t.csv", "t.tsv", "t.csv.gz", "t.tsv.bz2", "t.csv.zip", "t.parquet", "t.xlsx"]
)
def test_written_tables_come_back(name, tmp_path):
    table = CLEAN.assign(**{"=sum": ["=1+1", "@x", "'=y", "-"], "zip": ["02134", "10001", "02134", "00501"]})
    tscm.write_table(table, tmp_path / name)
    assert_same(tscm.read_table(tmp_path / name), table)
    assert os.listdir(tmp_path) == [name]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED["title"].encode())))
    assert_same(tscm.read_table("-"))


def test_the_largest_sheet_is_read_below_its_title(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"About": ["this book"]}).to_excel(writer, sheet_name="Cover", index=False)
        CLEAN.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
        writer.book["Data"]["B1"] = "Survey"
    assert_same(tscm.read_table(tmp_path / "book.xlsx"))
    assert "'Data'" in caplog.text
    assert tscm.read_table(tmp_path / "book.xlsx", sheet="Cover").columns.tolist() == ["About"]
    with pytest.raises(tscm.InputError, match="no sheet 'data'"):
        tscm.read_table(tmp_path / "book.xlsx", sheet="data")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (BODY, "--header 0"),
        ("a,b,a\n1,2,3\n", "Two columns are named 'a'"),
        ('a,b\n"1,234",x\n"5,678",y\n', "'1,234' may have decimals or thousands"),
        ("a;b\n1.234;x\n5.678;y\n", "'1.234' may have decimals or thousands"),
        ("a,b\n1,x\n2,y,z\n3,x\n", "column 3 has no name"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", "line 302"),
        ('a,b\n1,"x\n2,y\n', "quote"),
        pytest.param("a,b\n1,2\n3," + "x" * 200_000, "a cell in line 3 is longer", id="a huge cell"),
        ('a,b\n1.125,"3,5"\n1.375,"2,5"\n', "'1.125' may have decimals or thousands"),
        (TEXT.encode("cp1252"), "--encoding"),
        (TEXT.encode("utf-16"), "--encoding"),
        (gzip.compress(TEXT.encode(), mtime=0), "not utf-8 text"),
    ],
)
def test_an_unclear_file_is_explained(text, message, tmp_path):
    with pytest.raises(tscm.InputError, match=message):
        read(tmp_path, text)


def test_options_settle_what_a_file_leaves_open(tmp_path):
    assert_same(read(tmp_path, BODY, header=0), CLEAN.set_axis(["x0", "x1", "x2"], axis=1))
    assert_same(read(tmp_path, "Saved,on,Monday\n" + TEXT, header=2))
    assert_same(read(tmp_path, TEXT.encode("utf-16"), encoding="utf-16"))
    assert_same(read(tmp_path, CLEAN.to_csv(index=False, na_rep="-999"), missing=["-999"]))
    assert read(tmp_path, 'a,b\n"1,234",x\n', decimal=",")["a"].tolist() == [1.234]
    assert read(tmp_path, 'a,b\n"1,234",x\n', decimal=".")["a"].tolist() == [1234]


def test_a_late_word_leaves_a_long_column_of_one_type(tmp_path):
    table = read(tmp_path, "a,b\n" + "1,2\n" * 300_000 + "1,oops\n")
    with pytest.raises(tscm.InputError, match="'oops' in row 300001"):
        prepare(table)
    assert table["b"].dtype == "str"


def test_each_column_keeps_its_own_decimal_mark(tmp_path):
    table = read(tmp_path, "a;b\n1,5;0.125\n2,5;1.250\n3,5;2.750\n")
    assert table.values.tolist() == [[1.5, 0.125], [2.5, 1.25], [3.5, 2.75]]


@pytest.mark.parametrize("place", [0, 150, 250])
def test_a_cell_is_read_the_same_wherever_it_stands(place, tmp_path):
    def column(cell, separator):
        cells = ["7"] * 250
        cells.insert(place, cell)
        return read(tmp_path, "".join(f"{x}{separator}n\n" for x in ["dose", *cells]))["dose"]

    assert column("1,250", ";")[place] == 1.25
    assert column("1.5", ";")[place] == 1.5
    assert column("02134", ",")[place] == "02134"
    for cell, separator in [("1.250", ";"), ("1,250", "\t")]:
        with pytest.raises(tscm.InputError, match="--decimal"):
            column(cell, separator)


def workbook(tmp_path, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(tmp_path / "book.xlsx")
    return tscm.read_table(tmp_path / "book.xlsx")


def test_the_typed_cells_of_a_workbook_stay_as_they_are(tmp_path):
    day = pd.Timestamp("2024-02-01")
    rows = [["a", "b", "c", "d", "e"], [1.125, "3,5", 1.125, day, True], [1.375, "2,5", "2,5", None, False]]
    expected = {"a": [1.125, 1.375], "b": [3.5, 2.5], "c": [1.125, 2.5], "d": [day, None], "e": [True, False]}
    pd.testing.assert_frame_equal(workbook(tmp_path, rows, Z900=" "), pd.DataFrame(expected))
    with pytest.raises(tscm.InputError, match="it is empty"):
        workbook(tmp_path, [])


def test_an_error_in_a_workbook_is_a_stray_word(tmp_path):
    table = workbook(tmp_path, [["a", "b"], *([x + 0.5, x % 3] for x in range(30))], A5="#DIV/0!", B5="#N/A")
    assert table["b"].isna().sum() == 1
    with pytest.raises(tscm.InputError, match="'#DIV/0!' in row 4"):
        prepare(table)


def test_a_named_index_is_a_column(tmp_path):
    CLEAN.set_index(["home town", "age"]).to_parquet(tmp_path / "t.parquet")
    assert_same(tscm.read_table(tmp_path / "t.parquet"))
    CLEAN.set_index("home town", drop=False).to_parquet(tmp_path / "t.parquet")
    assert_same(tscm.read_table(tmp_path / "t.parquet").reset_index(drop=True))


def test_labels_that_spell_one_number_stay_apart(tmp_path):
    table = read(tmp_path, "version,n\n" + "3.1,1\n3.10,2\n3.2,2.0\n" * 9)
    assert prepare(table, {"version": "categorical"}).columns[0].levels == ("3.1", "3.10", "3.2")
    assert table["n"].dtype == float
    assert prepare(table[["version"]]).columns[0].levels == (3.1, 3.2)
    assert read(tmp_path, "version,n\n3.10,1\n", text=["version"])["version"].tolist() == ["3.10"]


@pytest.mark.parametrize("text", ["#,b\n1,x\n2,y\n", "# of kids,b\n1,x\n2,y\n", "#c,b\n#f00,x\n#0f0,x\n"])
def test_a_name_or_a_level_may_start_with_a_hash(text, tmp_path):
    assert_same(read(tmp_path, text), pd.read_csv(io.StringIO(text)))


def test_a_comma_inside_quotes_is_no_separator(tmp_path):
    table = read(tmp_path, '"a" "b"\n"1" 1.5 "x, y"\n"2" 2.5 "z, w"\n')
    assert table.to_dict("list") == {"a": [1.5, 2.5], "b": ["x, y", "z, w"]}


def test_a_star_among_symbols_is_a_level(tmp_path):
    assert read(tmp_path, "a,b\n*,*\n**,x\n").isna().to_numpy().tolist() == [[False, True], [False, False]]


WORDS = st.text("ab é,;|\t\r\n\"'=+-@#*", max_size=5).map(lambda text: f"{text}q".strip())
COLUMNS = [
    st.floats(-1e12, 1e12) | st.just(np.nan),
    st.integers(-(2**40), 2**40),
    st.sampled_from([1.125, 1.375, 2.25]),
    st.booleans(),
    WORDS | st.sampled_from(["*", "None"]),
    st.sampled_from(["02134", "00501"]),
]


@st.composite
def tables(draw):
    rows = draw(st.integers(2, 6))
    names = draw(st.lists(WORDS.filter(lambda name: name[0] != "#"), min_size=1, max_size=3, unique=True))
    cells = st.sampled_from(COLUMNS).flatmap(lambda cell: st.lists(cell, min_size=rows, max_size=rows))
    return pd.DataFrame({"first": np.arange(rows) + 0.5} | {name: draw(cells) for name in names})


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet", "t.xlsx"])
@settings(derandomize=True, deadline=None, max_examples=30)
@given(table=tables())
def test_a_table_survives_each_format(tmp_path_factory, name, table):
    path = tmp_path_factory.getbasetemp() / name
    tscm.write_table(table, path)
    pd.testing.assert_frame_equal(tscm.read_table(path), table, check_dtype=False, check_exact=True)


def test_a_level_may_hold_a_carriage_return(tmp_path):
    table = pd.DataFrame({"a": ["x\ry", "z", "w"] * 5, "b": range(15)})
    tscm.write_table(table, tmp_path / "t.csv")
    assert_same(tscm.read_table(tmp_path / "t.csv"), table)


def test_counting_names_are_a_header(tmp_path):
    assert read(tmp_path, "0,1,2\n5,3,1.5\n").columns.tolist() == ["0", "1", "2"]


def test_a_path_is_never_taken_for_an_address():
    with pytest.raises(tscm.InputError, match="No such file"):
        tscm.read_table("file:///no/such/table.csv")


def test_no_written_cell_is_a_live_formula(tmp_path):
    table = pd.DataFrame({"=a": pd.Categorical(["=1+1", "-2+3", "@x", "\t=y"]), "b": [-1.5, 2, 3, 4]})
    tscm.write_table(table, tmp_path / "t.csv")
    tscm.write_table(table, tmp_path / "t.xlsx")
    rows = list(csv.reader(io.StringIO((tmp_path / "t.csv").read_text())))
    assert [row[0] for row in rows] == ["'=a", "'=1+1", "'-2+3", "'@x", "'\t=y"]
    assert rows[1][1] == "-1.5"
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "old.xlsx"
    path.write_text("old")
    with pytest.raises(tscm.InputError, match="control characters in cell A2"):
        tscm.write_table({"a": ["\x07"]}, path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["old.xlsx"])


def test_replacing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from([*',,;\t\n\n" ab1', "2.5", "NA", "é", "inf"]), max_size=30).map("".join))
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text):
    try:
        assert not np.isinf(prepare(read(tmp_path_factory.getbasetemp(), text)).values).any()
    except tscm.InputError as error:
        assert not isinstance(error.__cause__, LookupError | TypeError | AttributeError)


@pytest.mark.parametrize("last", ["7.25", "1,000.5"])  # the second is not plain
def test_a_padded_measurement_is_a_number(last, tmp_path):
    cells = [*(f"{x:.2f}" for x in np.linspace(20.01, 30, 300)), "20.5", "20.50", last]
    table = read(tmp_path, "a\tb\n" + "".join(f"{cell}\t1,250\n" for cell in cells))
    assert table["a"].tolist() == [float(cell.replace(",", "")) for cell in cells]
    assert (table["b"] == 1250).all()
    assert read(tmp_path, "a\n" + "\n".join(cells[:-1]), text=["a"])["a"].tolist() == cells[:-1]


@pytest.mark.parametrize("last", ["# 1,1", "San Jose,", "Sum,4", "Total,"])
def test_a_row_that_could_be_data_is_kept(last, tmp_path):
    text = f"a,b\nOslo,1\nRome,2\nBern,3\nLima,4\n{last}\n"
    assert_same(read(tmp_path, text), pd.read_csv(io.StringIO(text)))


def test_a_written_row_that_looks_like_a_total_comes_back(tmp_path):
    table = pd.DataFrame({"op": ["Min", "'Sum", "Sum"], "n": [1, 2, 3]})
    tscm.write_table(table, tmp_path / "t.csv")
    assert_same(tscm.read_table(tmp_path / "t.csv"), table)


@pytest.mark.parametrize("place", [4, 300])
@pytest.mark.parametrize("comment", ["# a, b, c, d", '# 5" of rain', "# day two,"])
def test_a_comment_is_skipped_wherever_it_stands(comment, place, tmp_path):
    lines = ['"x\n# y, z, w",1', *["x,2"] * 310]
    lines.insert(place, comment)
    table = read(tmp_path, "a,b\n" + "\n".join(lines))
    assert table.to_dict("list") == {"a": ["x\n# y, z, w", *["x"] * 310], "b": [1, *[2] * 310]}


def test_a_missing_zero_leaves_false_alone(tmp_path):
    table = read(tmp_path, "insulin,ill,seen\n0,true,false\n0.0,false,\n94,false,true\n", missing=0)
    assert table.count().tolist() == [1, 3, 2]


def test_the_limit_on_cells_holds_for_a_short_file(tmp_path):
    with pytest.raises(tscm.InputError, match="limit of 10 cells"):
        read(tmp_path, TEXT, max_cells=10)


def test_long_ids_stay_apart(tmp_path):
    ids = ["12345678901234567890", "12345678901234567891"]
    assert read(tmp_path, "\n".join(["id", *ids]))["id"].tolist() == ids


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_empty_first_cell_keeps_its_place_above_a_note(end, tmp_path):
    table = read(tmp_path, end.join(["a,b,c", ",2,3", "4,5,6", "7,8,9", "Source: by hand"]))
    assert_same(table, pd.DataFrame({"a": [np.nan, 4, 7], "b": [2, 5, 8], "c": [3, 6, 9]}))
