from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.data.load import examine
from unseen.data.options import DataOptions
from unseen.data.splits import domainbed_order, domainbed_seed, split
from unseen.support.errors import UserError


def data_of(rows, grouped=False):
    """From rows of (picture number, label, domain, group)."""
    numbers, labels, domains, groups = zip(*rows, strict=True)
    images = np.array(numbers, ">u4").view(np.uint8).reshape(-1, 2, 2)
    return examine(images, DataOptions(labels, domains, groups if grouped else None))


def grid(per_cell, classes="xy", domains="abc"):
    cells = [(label, domain) for domain in domains for label in classes for _ in range(per_cell)]
    return [(n, label, domain, n // 5) for n, (label, domain) in enumerate(cells)]


@pytest.mark.parametrize("grouped", [False, True])
def test_a_fifth_of_each_class_and_source_validates(grouped):
    data = data_of(grid(25), grouped)
    parts = split(data, ["c"], "stratified", 0)
    cells = zip(data.domain.text(parts.validation), data.label.text(parts.validation), strict=True)
    assert Counter(cells) == {(domain, label): 5 for domain in "ab" for label in "xy"}
    assert parts.test.tolist() == list(range(100, 150))
    assert parts.validation.tolist() != split(data, ["c"], "stratified", 1).validation.tolist()


def rows_in(domains):
    row = st.tuples(st.integers(0, 60), st.sampled_from("wxyz"), domains, st.integers(0, 25))
    return st.lists(row, min_size=1, max_size=60)


@given(rows_in(st.sampled_from("bc")), st.booleans(), st.integers(0, 9))
def test_copies_and_groups_stay_on_one_side_and_everything_keeps_training(rows, grouped, seed):
    data = data_of(rows, grouped)
    parts = split(data, [], "stratified", seed)
    assert sorted([*parts.train, *parts.validation]) == list(range(len(rows)))
    for values in [data.digests] + ([data.group.codes] if grouped else []):
        assert not set(values[parts.train]) & set(values[parts.validation])
    for column in (data.label, data.domain):
        assert set(column.codes[parts.train]) == set(column.codes)


@given(rows_in(st.sampled_from("bc")), rows_in(st.just("a")), st.booleans())
def test_the_source_split_ignores_the_held_out_domain_and_the_order(sources, held, grouped):
    def validated(rows, holdout):
        parts = split(data_of(rows, grouped), holdout, "stratified", 0)
        return sorted(rows[row] for row in parts.validation)

    assert validated(held + sources[::-1], ["a"]) == validated(sources, [])


def test_tiny_classes_and_domains_only_train():
    rows = [*grid(10), (900, "rare", "a", 0), (901, "rare", "a", 0), (902, "x", "small", 0)]
    assert {60, 61, 62} <= set(split(data_of(rows), [], "stratified", 0).train)


@pytest.mark.parametrize(("rows", "grouped"), [(grid(2, "uvwxyz"), False), (grid(5), True)])
def test_each_source_validates_even_when_no_class_can_spare_a_fifth(rows, grouped):
    data = data_of(rows, grouped)
    assert set(data.domain.text(split(data, [], "stratified", 0).validation)) == set("abc")


def test_domainbed_s_splits():
    assert (domainbed_seed(0, 0), domainbed_seed(0, 1)) == (894182419, 1514274641)
    assert domainbed_order(10, np.int64(0), 0).tolist() == [2, 3, 8, 1, 4, 5, 0, 9, 6, 7]
    assert domainbed_order(10, 0, 1).tolist() == [5, 0, 3, 7, 8, 6, 1, 2, 9, 4]
    parts = split(data_of(grid(5, domains="ab")), ["a"], "domainbed", 0)
    assert parts.extra["out"].tolist() == [2, 3]
    assert parts.test.tolist() == [0, 1, 4, 5, 6, 7, 8, 9]
    assert (parts.validation.tolist(), len(parts.train)) == ([10, 15], 8)


@pytest.mark.parametrize(("rule", "validated"), [("tenth", 4), ("all", 0)])
def test_rules_that_score_the_whole_target(rule, validated):
    parts = split(data_of(grid(14)), ["b"], rule, 0)
    assert (len(parts.train), len(parts.validation)) == (56 - validated, validated)
    assert parts.test.tolist() == list(range(28, 56))


def test_impossible_holdouts_are_named():
    data = data_of(grid(1, domains=["photo"]))
    with pytest.raises(UserError, match="Did you mean 'photo'"):
        split(data, ["foto"], "stratified", 0)
    with pytest.raises(UserError, match="nothing is left"):
        split(data, ["photo"], "stratified", 0)
