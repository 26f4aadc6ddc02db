import io
import threading
from queue import SimpleQueue

import pytest
from rich.console import Console

from unseen.support import progress as module
from unseen.support.progress import hide_bars, log, never_silent, progress, waiting

PATIENCE = 60


@pytest.fixture(autouse=True)
def _quick_ticks(monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_BETWEEN_TICKS", 0.01)


@pytest.fixture
def lines(monkeypatch):
    """Each logged line, for a test to wait for."""
    found = SimpleQueue()
    monkeypatch.setattr(log, "info", lambda text, *values: found.put(text % values))
    return found


def test_a_wait_that_never_advances_is_logged_under_its_outer_counter(lines, monkeypatch):
    monkeypatch.setattr(module, "duration", lambda seconds: "a while")
    with progress("Runs", 1200, 2) as advance, waiting("Loading \x1b[2J"):
        advance(1)
        module._display._tasks[-1].started -= 1  # or it may be too young to be named
        monkeypatch.setattr(module, "_SECONDS_BEFORE_A_LINE", 0)
        line = lines.get(timeout=PATIENCE)
    assert line == r"Runs: 3/1,200, a while left > Loading \x1b[2J: a while so far"
    assert lines.empty()


def test_a_command_speaks_only_where_no_task_does(lines, monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_BEFORE_A_LINE", 0)
    with never_silent("Training"):
        assert lines.get(timeout=PATIENCE).startswith("Training: ")
        with progress("Computing features", 9):
            assert lines.get(timeout=PATIENCE).startswith("Computing features: 0/9")
        assert lines.get(timeout=PATIENCE).startswith("Training: ")


def test_the_time_left_follows_the_work_done_since_the_start(monkeypatch):
    task = module._Task("Runs", total=100, done_before=50, advanced=10)
    task.started -= 20
    assert task.status() == "60/100, 80 s left"


def test_a_terminal_gets_a_bar_which_makes_way_for_results(monkeypatch):
    drawn = threading.Event()

    class Screen(io.StringIO):
        def write(self, text):
            if "[b]Predicting" in text and "0/5" in text:
                drawn.set()
            return super().write(text)

    terminal = Console(file=Screen(), force_terminal=True, force_interactive=True, markup=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(module, "console", terminal)
    monkeypatch.setattr(module, "_display", module._Display())
    with progress("[b]Predicting", 5):
        assert drawn.wait(PATIENCE)
        hide_bars()
        assert terminal.file.getvalue().endswith("\x1b[2K")  # erases the line
