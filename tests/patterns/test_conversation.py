import pytest

from braidwork import Agent, UserError, conversation, run
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel

pytestmark = pytest.mark.anyio


def agent(name, *script):
    return Agent(name, model=ScriptedModel(script), description=f"Knows {name}.")


def transcript(result):
    return [text_of(message) for message in result.history]


async def test_they_speak_in_turn_on_one_transcript_that_can_be_continued():
    pro, con = agent("pro", "Yes.", "Still."), agent("con", "No.", "Never.")
    first = await run(conversation([pro, con], max_rounds=2), "Tabs?")
    second = await run(first.last_worker, "Sure?", history=first.history)
    assert (first.stop, first.output) == ("done", "No.")
    assert transcript(second)[2:] == ["con: No.", "Sure?", "pro: Still.", "con: Never."]
    heard = text_of(con.model.requests[1].messages[0])
    assert heard.startswith("user: Tabs?\n\npro: Yes.\n\ncon: No.\n\nuser: Sure?\n\npro: Still.")


async def test_a_function_picks_the_speaker_and_the_end():
    workers = [agent("pro", "Yes."), agent("con", "No.")]
    talk = conversation(workers, speaker=lambda said: ["con", "pro", None][len(said)])
    assert transcript(await run(talk, "Tabs?")) == ["Tabs?", "con: No.", "pro: Yes."]


async def test_a_manager_picks_the_speaker_and_the_end():
    manager = agent("manager", "Someone.", "Let us hear Con.", "NOBODY")
    result = await run(conversation([agent("pro"), agent("con", "No.")], speaker=manager), "Tabs?")
    assert (result.stop, transcript(result)) == ("done", ["Tabs?", "con: No."])
    assert "Knows con." in text_of(manager.model.requests[0].messages[0])


@pytest.mark.parametrize(("rounds", "stop", "output"), [(3, "done", "c"), (2, "max_turns", "b")])
async def test_rounds_are_bounded(rounds, stop, output):
    talk = conversation(
        [agent("a", *"abcd")], until=lambda s: s[-1].output == "c", max_rounds=rounds
    )
    result = await run(talk, "Go.")
    assert (result.stop, result.output) == (stop, output)


async def test_a_speaker_that_stops_ends_it_with_the_transcript_so_far():
    result = await run(
        conversation([agent("pro", "Yes."), agent("con", UserError("No key."))]), "?"
    )
    assert (result.stop, result.error) == ("blocked", "con stopped. No key.")
    assert transcript(result) == ["?", "pro: Yes."]
