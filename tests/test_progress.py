import io
import sys
import time

import pytest

from litesmith import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, "1/3"), (False, "calibrating: 1 of 3\n")])
def test_slow_work_shows_its_count(monkeypatch, is_terminal, expected):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    for name in ("_DELAY_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)
    with progress.showing_progress(), progress.Progress("calibrating", 3) as counter:
        time.sleep(0.2)  # Past the delays, and past tqdm's least interval.
        counter.advance()
    assert expected in screen.getvalue()


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 600)
    with progress.showing_progress(), progress.Progress("calibrating", 3) as counter:
        assert list(counter.counting("abc")) == ["a", "b", "c"]
    assert (counter.count, screen.getvalue()) == (3, "")
