import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.support import threads
from unseen.support.threads import cores, read_ahead


@given(st.integers(0, 40), st.integers(1, 4), st.integers(1, 6))
def test_results_come_in_order_and_few_wait(count, workers, ahead):
    begun, found = [], []
    for result in read_ahead(lambda n: begun.append(n) or -n, range(count), workers, ahead):
        found.append(result)
        assert len(begun) <= len(found) + ahead
    assert found == [-n for n in range(count)]


def test_items_are_worked_on_at_once():
    both = threading.Barrier(2, timeout=60)
    assert sorted(read_ahead(lambda _: both.wait(), range(2), 2)) == [0, 1]


def test_a_failure_reaches_the_reader_and_ends_the_work():
    begun = []
    with pytest.raises(ZeroDivisionError):
        list(read_ahead(lambda n: begun.append(n) or 1 / (n - 3), range(1000), 2, 4))
    assert len(begun) <= 8


@pytest.mark.parametrize(("asked", "usable"), [("2", 2), ("64", 6), ("0", 1), ("", 6), ("x", 6)])
def test_the_users_cap_on_threads_holds(monkeypatch, asked, usable):
    monkeypatch.setattr(threads, "machine_cores", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert cores() == usable
