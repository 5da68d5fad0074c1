import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm
from tscm import Knowledge
from tscm.data.preparing import prepare

NAMES = ["age", "sex", "lab1", "lab2", "heart rate", 7]
TABLE = prepare(pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6)), columns=NAMES).assign(flat=1))
FILE = """/knowledge
// who, then what was measured
addtemporal
1* age sex
2 lab*

3 "heart rate"
forbiddirect
7 heart.rate
REQUIREDIRECT
lab1 lab2
"""


def edges(matrix):
    return {(NAMES[cause], NAMES[effect]) for cause, effect in np.argwhere(matrix)}


def read(folder, text):
    (folder / "knowledge.txt").write_text(text, encoding="utf-8")
    return Knowledge.read(folder / "knowledge.txt", NAMES)


def test_constraints_are_what_the_entries_say():
    knowledge = Knowledge([["age", "flat"], ["lab1", "lab2"]], [("lab1", "sex")], [("age", 7)], max_parents=2)
    constraints = knowledge.constraints(TABLE)
    barred = {("lab1", "age"), ("lab2", "age"), ("age", 7), ("sex", "lab1")}
    assert edges(constraints.allowed) == set(itertools.permutations(NAMES, 2)) - barred
    assert (edges(constraints.required), constraints.max_parents) == ({("lab1", "sex")}, 2)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"tiers": [["age"], ["age"]]}, "'age' is in both tier 1 and tier 2"),
        ({"tiers": ["age", "sex"]}, "must have the form"),
        ({"required": ("age", "sex")}, "must have the form"),
        ({"required": [("age", "sex")], "forbidden": [("age", "sex")]}, "both required and forbidden"),
        ({"required": [("sex", "age")], "tiers": [["age"], ["sex"]]}, "from tier 2 back to tier 1"),
        ({"required": [("age", "sex"), ("sex", 7), (7, "age")]}, "cycle: .*'sex' -> 7"),
        ({"required": [("age", "age")]}, "cycle"),
        ({"required": [("age", 7), ("sex", 7)], "max_parents": 1}, "2 required parents"),
        ({"required": [("flat", "age")]}, "'flat', which is set aside"),
        ({"forbidden": [("Age", "sex")]}, "'Age' -> 'sex'.*Did you mean 'age'"),
        ({"max_parents": -1}, "max_parents"),
    ],
)
def test_bad_knowledge_is_named(entries, message):
    with pytest.raises(tscm.InputError, match=message):
        Knowledge(**entries).constraints(TABLE)


@pytest.mark.parametrize(
    "text",
    [FILE, "\ufeff" + FILE.replace("\n", " \r\n"), FILE.replace("/knowledge\n", "").replace("e s", "e\t s")],
)
def test_tetrads_file(text, tmp_path):
    assert read(tmp_path, text) == Knowledge(
        tiers=[["age", "sex"], ["lab1", "lab2"], ["heart rate"]],
        required=[("lab1", "lab2")],
        forbidden=[(7, "heart rate"), ("age", "sex"), ("sex", "age")],
    )


def test_commas_groups_and_next_tier_only(tmp_path):
    text = "/knowledge comma\naddtemporal\n0- age\n1 sex\n2 heart rate, 7\nrequiredgroup\nlab1, lab2\n7\n"
    assert read(tmp_path, text) == Knowledge(
        tiers=[["age"], ["sex"], ["heart rate", 7]],
        required=[("lab1", 7), ("lab2", 7)],
        forbidden=[("age", "heart rate"), ("age", 7)],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no knowledge"),
        ("age sex", "line 1.*expected a section"),
        ("addtemporal\nage sex", "line 2.*its number"),
        ("forbiddirect\nage heart rate", "line 2.*double quotes"),
        ("forbiddirect\nage dose*", "matches no column"),
        ("forbiddengroup\nage sex", "lacks the line of its effects"),
    ],
)
def test_a_bad_file_is_explained(text, message, tmp_path):
    with pytest.raises(tscm.InputError, match=message):
        read(tmp_path, text)


LINES = [
    *FILE.splitlines(),
    "forbiddengroup",
    "/knowledge comma",
    "1- *",
    "* *",
    '"',
    "\0",
    "age [",
    "lab2 lab1",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(LINES), max_size=6).map("\n".join))
def test_any_file_gives_consistent_constraints_or_a_clear_error(tmp_path_factory, text):
    try:
        constraints = read(tmp_path_factory.getbasetemp(), text).constraints(TABLE)
    except tscm.InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert edges(constraints.required) <= edges(constraints.allowed)
