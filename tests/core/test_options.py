from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.deep.core import LogUniform, option
from unseen.learners.options import fill_options
from unseen.support.errors import UserError


@dataclass(frozen=True)
class Options:
    rate: float = option(1.0, "A rate", most=10)
    count: int = option(1, "A count", least=1)
    flag: bool = option(False, "A flag")
    kind: Literal["sum", "mean"] = option("sum", "A kind")
    stages: tuple[str, ...] = option((), "Stages")
    stage: str | None = option("first", "A stage")


def test_text_is_read_as_each_fields_type():
    given_text = {"rate": "5e-5", "count": "1e3", "flag": "No", "kind": "Mean", "stage": "none"}
    assert fill_options(Options, {**given_text, "stages": "a, b"}) == Options(
        5e-5, 1000, False, "mean", ("a", "b"), None
    )


@given(st.floats(0, 10))
def test_a_number_survives_being_typed(rate):
    assert fill_options(Options, {"rate": repr(rate)}).rate == rate


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rat": 1}, "Did you mean 'x.rate'"),
        ({"rate": "fast"}, "x.rate must be a number, not 'fast'"),
        ({"rate": "nan"}, "must be a number"),
        ({"rate": True}, "must be a number"),
        ({"rate": -1}, "at least 0"),
        ({"rate": 11}, "at most 10"),
        ({"count": 1.5}, "a whole number"),
        ({"flag": "maybe"}, "true or false"),
        ({"kind": "max"}, "one of sum, mean"),
    ],
)
def test_a_bad_value_is_named(values, message):
    with pytest.raises(UserError, match=message):
        fill_options(Options, values, "x.")


def test_log_uniform_draws_spread_evenly_over_decades():
    random = np.random.RandomState(0)
    draws = [LogUniform(1e-3, 10).draw(random) for _ in range(2000)]
    per_decade, _ = np.histogram(np.log10(draws), bins=4, range=(-3, 1))
    assert per_decade.sum() == 2000
    assert per_decade.min() > 430


@pytest.mark.parametrize(
    ("search", "shown"),
    [
        ((0.1, 10), "[0.1, 10]"),
        ([1, 2], "{1, 2}"),
        ((1, 2, 4), "{1, 2, 4}"),
        (("a", "b"), "{a, b}"),
    ],
)
def test_a_sequence_is_a_search_range(search, shown):
    made = option(1, "A value", search).metadata["search"]
    drawn = made.draw(np.random.RandomState(0))
    assert str(made) == shown and (drawn in search or search[0] < drawn < search[1])


def test_anything_else_is_not():
    with pytest.raises(UserError, match="Uniform"):
        option(1, "A value", "0 to 1")
