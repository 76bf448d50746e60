import re
import time

from harness import messages
from harness.data.loading import load_log
from harness.data.readers import events
from support import small_log


def test_a_slow_step_shows_how_far_it_is_and_a_quick_one_says_nothing(monkeypatch, capsys):
    frame = small_log().events
    load_log(frame)
    assert capsys.readouterr().err == ""

    def slowly(text):
        messages.step_progress(text)
        time.sleep(0.3)

    monkeypatch.setattr(events, "step_progress", slowly)
    for name in ("QUIET_SECONDS", "LOG_SECONDS"):
        monkeypatch.setattr(messages, name, 0.05)
    load_log(frame)
    assert re.search(r"\[0:00:0\d\] Reading the events: 2,400 rows\n", capsys.readouterr().err)
