import json
import stat

import pytest

from braidwork import Agent, Trace, UserError, as_tool, events, run_sync
from braidwork.core.traces.records import record
from braidwork.testing import ScriptedModel, call

NOTICE = events.Notice(events.Span("t", "s", None, "w"), "Careful.")


def lead():
    reader = Agent("reader", model=ScriptedModel(["Clause \udcff 4."]))
    script = [call("reader", prompt="Read it."), "Void."]
    return Agent("lead", model=ScriptedModel(script), tools=[as_tool(reader)])


def test_what_is_read_back_is_the_record_of_each_event(tmp_path):
    trace, seen = Trace(tmp_path / "new/trace"), []
    result = run_sync(lead(), "Review.", on_event=lambda e: (seen.append(e), trace(e)))

    reader = Trace(tmp_path / "new/trace")
    assert reader.events() == list(filter(None, map(record, seen)))
    turns = [one for one in reader.events() if one["type"] == "turn"]
    assert sum(turn["token_delta"] for turn in turns) == result.usage.tokens
    assert [(turn["tool_name"], reader.content(turn["output_hash"])) for turn in turns] == [
        (None, "Clause \udcff 4."),
        ("reader", "Clause ? 4."),
        (None, "Void."),
    ]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in reader.folder.iterdir()}
    assert (stat.S_IMODE(reader.folder.stat().st_mode), modes) == (0o700, {0o600})


def test_nothing_is_written_unless_asked(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_sync(lead(), "Review.").ok
    assert Trace("unwritten").events() == []
    assert [*tmp_path.iterdir(), *home.iterdir()] == []


def test_a_line_that_was_cut_costs_no_other_and_moves_no_position(tmp_path):
    reader = Trace(tmp_path)
    Trace(tmp_path)(NOTICE)
    with (tmp_path / "events.jsonl").open("a") as file:
        file.write(json.dumps(record(NOTICE))[:30])
    assert reader.events() == [record(NOTICE)]
    assert reader.events(1) == []

    Trace(tmp_path)(NOTICE)
    assert reader.events(1) == Trace(tmp_path).events(1) == [record(NOTICE)]
    assert [len(reader.events(after)) for after in (0, 5, 2)] == [2, 0, 0]


def test_a_folder_that_cannot_be_made_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="file cannot be written"):
        run_sync(lead(), "Review.", on_event=Trace(tmp_path / "file"))


def test_a_run_outlives_its_trace(tmp_path, caplog):
    def spoil() -> None:
        """Take the trace's folder away."""
        (tmp_path / "trace").rename(tmp_path / "gone")

    agent = Agent("a", model=ScriptedModel([call("spoil"), "Done."]), tools=[spoil])
    assert run_sync(agent, "Go.", on_event=Trace(tmp_path / "trace")).output == "Done."
    assert caplog.text.count("It will have gaps.") == 1
