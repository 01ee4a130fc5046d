import io

import pytest

from gputally.query.progress import shown


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_bar_on_a_terminal_and_is_quiet_under_cron(monkeypatch, capsys, terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setattr("os.environ", {"TERM": "xterm", "COLUMNS": "80"})

    assert list(shown(iter("abc"), total=3, label="Reading days")) == ["a", "b", "c"]

    drawn = stderr.getvalue()
    assert ("Reading days" in drawn and "100%" in drawn) if terminal else drawn == ""
    assert capsys.readouterr().out == ""
