import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm
from tscm.data.cells import encode_cells
from tscm.data.columns import Column
from tscm.data.preparing import prepare

ROWS = 400
rng = np.random.default_rng(0)
REAL, OTHER, THIRD = rng.normal(size=(3, ROWS))
COUNT = rng.poisson(4, ROWS)
LETTER = rng.choice(list("abc"), ROWS)
DAY = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"))
HOLES = rng.random(ROWS) < 0.1

KINDS = {
    "reals": (REAL, "continuous"),
    "reals as text": (REAL.astype(str), "continuous"),
    "decimals": ([Decimal(f"{x:.3f}") for x in REAL], "continuous"),
    "counts": (COUNT, "discrete"),
    "counts as floats with holes": (np.where(HOLES, np.nan, COUNT), "discrete"),
    "nullable counts": (pd.Series(COUNT, dtype="Int16").mask(HOLES), "discrete"),
    "Arrow counts": (pd.Series(COUNT, dtype="int64[pyarrow]").mask(HOLES), "discrete"),
    "counts past 2^31": (COUNT + 2**40, "discrete"),
    "a rating": (COUNT % 5 + 1, "discrete"),
    "zero and one": (COUNT % 2, "categorical"),
    "booleans": (REAL > 0, "categorical"),
    "nullable booleans": (pd.Series(REAL > 0, dtype="boolean").mask(HOLES), "categorical"),
    "letters": (LETTER, "categorical"),
    "None as a level": (np.where(HOLES, "None", LETTER), "categorical"),
    "declared levels": (pd.Categorical(COUNT, ordered=True), "categorical"),
    "postcodes": (rng.choice([10115, 20095, 50667, 60311, 80331], ROWS), "categorical"),
    "codes with leading zeros": (rng.choice(["02134", "02135", "10001"], ROWS), "categorical"),
    "dates": (DAY, "continuous"),
    "dates with a zone": (DAY.dt.tz_localize("UTC"), "continuous"),
    "date objects": (DAY.dt.date, "continuous"),
    "durations": (DAY - DAY.min() + pd.to_timedelta(REAL, "s"), "continuous"),
    "dates that may be day first": ([f"{1 + c % 12}/{1 + c % 5}/2024" for c in COUNT], "set aside"),
    "a constant": (np.ones(ROWS), "set aside"),
    "nothing": ([None] * ROWS, "set aside"),
    "a row number": (np.arange(ROWS), "set aside"),
    "shuffled IDs with gaps": (rng.permutation(3 * ROWS)[:ROWS] + 5000, "set aside"),
    "names": ([f"person {i}" for i in range(ROWS)], "set aside"),
}


@pytest.mark.parametrize("case", KINDS)
def test_a_column_gets_a_sensible_type_and_scores_as_it_was_learned(case):
    cells, kind = KINDS[case]
    frame = pd.DataFrame({"x": cells, "other": OTHER})
    assert tscm.inspect(frame).loc["x", "type"] == kind
    table = prepare(frame)
    if kind != "set aside":
        np.testing.assert_array_equal(encode_cells(table.columns[0], frame["x"]), table.values[0])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%Y %I:%M %p", "%d %b %Y", "%B %d, %Y"]
)
def test_dates_as_text_are_the_same_times_and_have_no_cause(form):
    text, dates = prepare({"day": DAY.dt.strftime(form)}), prepare({"day": DAY})
    np.testing.assert_array_equal(text.values, dates.values)
    assert text.roots == {"day"}


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")]
)
def test_other_libraries_tables_give_the_same_encoding(convert):
    frame = pd.DataFrame({"real": np.where(HOLES, np.nan, REAL), "count": COUNT, "letter": LETTER})
    assert prepare(convert(frame)).columns == prepare(frame).columns
    np.testing.assert_array_equal(prepare(convert(frame)).values, prepare(frame).values)


def test_an_array_has_numbered_columns():
    kinds = tscm.inspect(np.column_stack([REAL, COUNT]))["type"]
    assert kinds.to_dict() == {0: "continuous", 1: "discrete"}


@pytest.mark.parametrize("values", [1e9 + COUNT, 1e9 + REAL, 1e-12 * REAL, 1e30 * REAL])
def test_encoded_numbers_survive_32_bits(values):
    table = prepare({"x": values})
    back = table.values[0].astype(np.float32).astype(float) * table.columns[0].unit + table.columns[0].offset
    assert np.abs(back - values).max() < 1e-5 * values.std()


def test_types_override_what_is_inferred():
    frame = {"id": np.arange(ROWS), "count": COUNT, "real": REAL}
    kinds = tscm.inspect(frame, {"id": "discrete", "count": "categorical", "real": "ignore"})["type"]
    assert kinds.tolist() == ["discrete", "categorical", "set aside"]


@pytest.mark.parametrize(
    ("table", "types", "message"),
    [
        ({"x": [*REAL[:9], "oops", *REAL[10:]]}, None, "'x' holds 'oops' in row 10"),
        ({"x": [*COUNT[:9], "two", *COUNT[10:]]}, None, "'x' holds 'two' in row 10"),
        ({"x": [*COUNT[:9] % 2, "yes", *COUNT[10:] % 2]}, None, "'x' holds 'yes' in row 10"),
        ({"x": [1.5, np.inf, 2.0]}, None, "'x' holds inf in row 2"),
        ({"x": REAL}, {"x": "discrete"}, "whole numbers"),
        ({"x": REAL}, {"x": "numeric"}, "Choose from"),
        ({"weight": REAL}, {"wieght": "discrete"}, "Did you mean 'weight'"),
        ({"x": np.arange(6000)}, {"x": "categorical"}, "limit is 5,000"),
        (np.zeros((3, 1001)), None, "limit is 1,000"),
        ({"x": [1, 1, 1]}, None, "no usable column.*constant"),
        ("table.csv", None, "read_table"),
    ],
)
def test_a_bad_table_is_explained(table, types, message):
    with pytest.raises(tscm.InputError, match=message):
        prepare(table, types)


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        (REAL, REAL),
        (REAL.round(2), (REAL.round(2) * 1.8 + 32).round(2)),
        (REAL, np.where(HOLES, np.nan, -1e-9 * REAL)),
        (LETTER, pd.Series(LETTER).map({"a": "z", "b": "x", "c": "y"})),
    ],
)
def test_a_copy_is_set_aside_unless_it_is_given_a_type(original, copy):
    frame = {"first": original, "other": OTHER, "second": copy}
    table = prepare(frame)
    assert list(table.set_aside) == ["second"]
    assert "'first'" in table.set_aside["second"]
    kind = table.columns[0].kind
    assert prepare(frame, {"first": kind, "second": kind}).dependent == (frozenset(["first", "second"]),)


def test_totals_and_dummies_are_groups_but_close_columns_are_not():
    frame = pd.get_dummies(LETTER).assign(x=REAL, y=OTHER, total=REAL + OTHER, close=REAL + 0.01 * THIRD)
    table = prepare(frame)
    assert not table.set_aside
    assert set(table.dependent) == {frozenset("abc"), frozenset(["x", "y", "total"])}


def test_a_shared_outlier_does_not_make_a_copy():
    assert not prepare({"x": [1e9, *REAL], "y": [1e9, *OTHER]}).set_aside


def test_experiments_from_masks_or_from_a_column_of_targets():
    frame = pd.DataFrame({"x": REAL, "y": OTHER})
    targets = np.select([LETTER == "a", LETTER == "b"], ["x", "x; y"], "")
    expected = [LETTER != "c", LETTER == "b"]
    listed = prepare(frame.assign(set=targets), interventions="set")
    masked = prepare(frame, interventions=dict(zip("xy", expected, strict=True)))
    assert listed.all_names == ["x", "y"]
    np.testing.assert_array_equal(listed.intervened, expected)
    np.testing.assert_array_equal(masked.intervened, expected)
    with pytest.raises(tscm.InputError, match="no variable is named 'a'"):
        prepare(frame.assign(set="a"), interventions="set")
    with pytest.raises(tscm.InputError, match="400 booleans"):
        prepare(frame, interventions={"x": [3, 5]})


def test_labels_match_levels_as_a_file_spells_them():
    def codes(levels, cells):
        return encode_cells(Column("x", "categorical", levels), pd.Series(cells)).tolist()

    assert codes(("1", "2"), [2, 1]) == codes((1, 2), ["2", "1.0"]) == [1, 0]
    assert codes((False, True), ["TRUE", "false"]) == codes(("EU", "NA"), ["NA", "EU"]) == [1, 0]


CELLS = [
    st.floats(),
    st.floats(-3, 3),
    st.integers(-(2**70), 2**70),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(["a", "b", " a", "", "NA", "None", "1", "1e999", "2024-13-45", "01/02/2024"]),
    st.dates(),
    st.just(datetime.timedelta(1)) | st.just(b"x") | st.just(1j) | st.lists(st.integers(), max_size=1),
]


@st.composite
def odd_tables(draw):
    rows = draw(st.integers(0, 25))
    cells = st.lists(st.sampled_from([*CELLS, st.none()]), min_size=1, max_size=2).map(st.one_of)
    column = cells.flatmap(lambda cell: st.lists(cell, min_size=rows, max_size=rows))
    return pd.DataFrame(dict(enumerate(draw(st.lists(column, max_size=4)))))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=300)
@given(odd_tables(), st.sampled_from([None, "continuous", "discrete", "categorical"]))
def test_any_table_is_encoded_or_explained_and_never_changed(frame, kind):
    before = frame.copy(deep=True)
    try:
        table = prepare(frame, kind and {0: kind})
    except tscm.InputError as error:
        assert str(error).endswith(".")
    else:
        assert not np.isinf(table.values.astype(np.float32)).any()
        assert sorted([*table.names, *table.set_aside]) == frame.columns.tolist()
        assert len(tscm.inspect(frame, kind and {0: kind})) == frame.shape[1]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        (["Yes", "Yes", "No", "No"], ["yes", "YES", "no", "NO"]),
        (["M", "F"], ["m", "f"]),
        (["caf\xe9", "iced tea"], ["cafe\u0301", "Iced  Tea"]),
        (["<=50K", "one"], ["<=50K.", "\uff4fne"]),
        ([True, False], ["TRUE", "false"]),
    ],
)
def test_variants_of_a_level_are_that_level(clean, typed):
    cells = pd.Series(clean * 9 + typed)
    expected, table = prepare({"x": clean * 10}), prepare({"x": cells})
    assert table.columns == expected.columns
    np.testing.assert_array_equal(table.values, expected.values)
    np.testing.assert_array_equal(encode_cells(expected.columns[0], cells), expected.values[0])
    assert tscm.inspect({"x": cells}).loc["x", "distinct"] == 2


@pytest.mark.parametrize("codes", ["AA Aa aa", "AABB AaBb aabb", "AB Ab aB ab", "A a", "A a B b", "mM mm"])
def test_codes_that_differ_in_case_stay_apart(codes):
    *known, unseen = codes.split()
    table = prepare({"x": codes.split() * 9})
    assert set(table.columns[0].levels) == {*known, unseen}
    assert table.notices[0].columns == ("x",)
    with pytest.raises(tscm.InputError, match="not one of its levels"):
        encode_cells(Column("x", "categorical", tuple(known)), pd.Series([unseen]))


def test_declared_levels_stay_apart_and_match_text_exactly():
    column = prepare({"x": pd.Categorical(["Yes", "yes", "no"] * 9)}).columns[0]
    assert encode_cells(column, pd.Series(["Yes", "NO", "yes"])).tolist() == [0, 1, 2]


def test_a_column_can_have_several_notices():
    table = prepare({"children": ["0", "1", "2", "0", "1", "2", "Many", "many"] * 9})
    assert [(notice.topic, notice.columns) for notice in table.notices] == [("reading", ("children",))] * 2
