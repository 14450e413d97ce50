import itertools
import json
from dataclasses import replace

import pytest

from braidwork import Agent, Budget, Wrapper, run
from braidwork.agents.compaction import CLEARED, SHORTENED
from braidwork.core.errors import ContextFull, TransientError
from braidwork.core.events import TextDelta, Turn
from braidwork.core.messages import text_of, user
from braidwork.testing import ScriptedModel, call
from tests.support.anthropic_server import Rejection, thinking, use
from tests.support.workers import every_call_is_answered, results_in

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_retries")]
TASK = "Read every page of the ledger."


async def page(number: int, lines: int = 20) -> str:
    """Read a page."""
    return f"Page {number}.\n" + "the quick brown fox\n" * lines


def reading(pages, lines=20, make=call):
    """Replies that read so many pages, and then say so."""
    calls = (make("page", number=number, lines=lines) for number in range(pages))
    return itertools.chain(calls, itertools.repeat("All read."))


def reader(replies, summaries=None, **options):
    summaries = summaries or (f"Notes {number}." for number in itertools.count(1))
    model = ScriptedModel(lambda request: next(replies if request.tools else summaries))
    options = {"context_window": 4000, "max_turns": 999, **options}
    return Agent("reader", model=model, tools=[page], **options)


def asides(agent):
    return [request for request in agent.model.requests if not request.tools]


def turns_in(events, reason=None):
    return [e for e in events if isinstance(e, Turn) and reason in (None, e.stop_reason)]


async def test_a_short_conversation_is_sent_as_it_is():
    agent = reader(reading(3))
    result = await run(agent, TASK)
    assert list(agent.model.requests[-1].messages) == result.history[:-1]


async def test_old_tool_output_goes_first_and_the_history_stays_whole():
    agent, events = reader(reading(12, lines=200), context_window=16_000), []
    result = await run(agent, TASK, on_event=events.append)

    sent = [r["text"] for r in results_in(agent.model.requests[-1].messages)]
    assert (len(sent), sent[0], sent[-1]) == (12, CLEARED, await page(11, 200))
    assert asides(agent) == [] and len(turns_in(events, "compaction")) == 1
    assert results_in(result.history)[0]["text"] == await page(0, 200)


async def test_then_old_turns_are_summarised_and_the_task_and_the_pairs_survive():
    agent, events = reader(reading(100)), []
    result = await run(agent, TASK, on_event=events.append)

    summaries = asides(agent)
    assert "Page 0." in text_of(summaries[0].messages[0])
    assert "Notes 1." in text_of(summaries[1].messages[0])
    opening = text_of(agent.model.requests[-1].messages[0])
    assert opening.startswith(TASK) and opening.endswith(f"Notes {len(summaries)}.")
    assert all(every_call_is_answered(request.messages) for request in agent.model.requests)
    assert [e.text for e in events if isinstance(e, TextDelta)] == ["All read."]
    assert result.usage.turns == 101 + len(summaries)
    assert sum(turn.token_delta > 0 for turn in turns_in(events, "compaction")) == len(summaries)


@pytest.mark.parametrize("told", [8000, None])
async def test_five_hundred_turns_fit_a_small_window(openai, told):
    replies, events = reading(500, make=use), []
    openai.window = 8000
    openai.script = lambda body: next(replies) if "tools" in body else "Some notes. " * 40
    agent = Agent("reader", model="openai:small", tools=[page], max_turns=501, context_window=told)
    result = await run(agent, TASK, on_event=events.append)

    assert (result.stop, result.output, openai.invalid) == ("done", "All read.", [])
    assert openai.too_long <= (0 if told else 4)
    assert all(TASK in body["messages"][1]["content"] for body in openai.requests)
    assert sum(turn.token_delta for turn in turns_in(events)) == result.usage.tokens
    assert result.usage.tokens == openai.billed
    assert result.usage.cache_read_tokens > 0.8 * result.usage.input_tokens


async def test_a_full_window_is_compacted_and_asked_again(anthropic):
    replies = ([thinking("Next."), reply] for reply in reading(60, make=use))

    def script(body):
        if len(json.dumps(body)) > 16_000:
            return Rejection(400, "invalid_request_error", "prompt is too long")
        return next(replies) if "tools" in body else "Notes."

    anthropic.script = script
    result = await run(Agent("reader", model="anthropic:claude-sonnet-5-5", tools=[page]), TASK)
    assert (result.output, anthropic.invalid) == ("All read.", [])
    assert result.usage.tokens == anthropic.billed


async def test_the_listed_window_is_used(openai):
    await run(Agent("a", model="openai:gpt-4", max_output_tokens=50_000), "Hi.")
    assert 7000 < openai.requests[0]["max_tokens"] < 8192


async def test_one_result_larger_than_the_window_is_cut():
    agent = reader(reading(2, lines=3000))
    assert (await run(agent, TASK)).ok
    latest = results_in(agent.model.requests[-1].messages)[-1]["text"]
    assert latest.startswith("Page 1.") and latest.endswith(SHORTENED) and len(latest) < 4000


async def test_a_task_that_cannot_fit_fails_with_a_remedy(openai):
    openai.window = 4000
    result = await run(Agent("a", model="openai:small"), "word " * 20_000)
    assert result.stop == "failed" and "shorten the task" in result.error
    assert len(openai.requests) <= 4


async def test_whoever_continues_the_history_reuses_the_summary():
    first = await run(reader(reading(100)), TASK)
    agent = reader(reading(0))
    await run(agent, "And now?", history=json.loads(json.dumps(first.history)))
    (request,) = agent.model.requests
    assert "Notes" in text_of(request.messages[0]) and request.messages[-1] == user("And now?")


async def test_a_summary_of_messages_that_were_since_changed_is_not_reused():
    first = await run(reader(reading(100), itertools.repeat("A secret.")), TASK)
    agent = reader(reading(0))
    await run(agent, "And now?", history=[user("Redacted."), *first.history[1:]])
    assert "secret" not in repr(agent.model.requests) and len(asides(agent)) > 1


async def test_the_first_task_and_the_latest_are_kept_word_for_word():
    first = await run(reader(reading(2)), TASK)
    agent = reader(reading(100))
    await run(agent, "Again, slowly.", history=first.history)
    assert text_of(agent.model.requests[-1].messages[0]).startswith(f"{TASK}\n\nAgain, slowly.")


async def test_a_summary_is_retried():
    summaries, events = itertools.chain([TransientError("Down.")], itertools.repeat("Notes.")), []
    assert (await run(reader(reading(60), summaries), TASK, on_event=events.append)).ok
    assert len(turns_in(events, "retry")) == 1


async def test_an_empty_summary_is_never_adopted():
    agent = reader(reading(60), itertools.repeat(""))
    assert (await run(agent, TASK)).ok
    assert "[tool call] page" in text_of(agent.model.requests[-1].messages[0])


async def test_summaries_come_out_of_the_budget():
    agent = reader(reading(500))
    result = await run(agent, TASK, budget=Budget(turns=80))
    assert (result.stop, len(agent.model.requests)) == ("max_turns", 80) and asides(agent)


async def test_a_wrapper_may_add_to_every_request():
    class Remind(Wrapper):
        async def model(self, request, ctx, proceed):
            return await proceed(replace(request, messages=[*request.messages, user("Be quick.")]))

    plain, reminded = reader(reading(100)), reader(reading(100), wrappers=[Remind()])
    assert (await run(plain, TASK)).ok and (await run(reminded, TASK)).ok
    assert len(asides(reminded)) <= 2 * len(asides(plain))


async def test_it_can_be_turned_off():
    agent = reader(iter([ContextFull("Too long.")]), compact=False)
    result = await run(agent, TASK)
    assert (result.stop, result.error) == ("failed", "Too long.")


def test_a_window_too_small_to_work_in_is_refused():
    with pytest.raises(ValueError, match="1,000 tokens or more"):
        reader([], context_window=128)
