"""Images in a task and from a tool, on every API, and in histories, budgets and compaction."""

import base64
import io
import json
import random

import PIL.Image
import pytest

from braidwork import (
    Agent,
    Budget,
    Coder,
    External,
    Image,
    Task,
    Trace,
    conversation,
    plan_then_execute,
    run_sync,
    worktree,
)
from braidwork.core.images import part_of
from braidwork.core.messages import images_in
from braidwork.testing import Replay, ScriptedModel, call
from tests.support.anthropic_server import Rejection, images_of, in_order, use

ROUTES = ["anthropic:claude-sonnet-5-5", "openai:gpt-5.5", "openai-responses:gpt-5.5"]


def picture(width=40, height=30, kind="png"):
    noise = random.Random(width).randbytes(width * height * 3)
    PIL.Image.frombytes("RGB", (width, height), noise).save(data := io.BytesIO(), kind)
    return data.getvalue()


def sent(data, kind="png"):
    return f"image/{kind}", base64.b64encode(data).decode()


def screenshot() -> list:
    return ["The page:", Image(picture(50))]


@pytest.mark.parametrize("first", ROUTES)
def test_images_reach_each_api_and_a_stored_history_goes_on_with_any(
    first, anthropic, openai, tmp_path
):
    (photo := tmp_path / "misnamed.png").write_bytes(picture(kind="jpeg"))
    server = anthropic if first.startswith("anthropic") else openai
    server.script = in_order([use("screenshot"), use("screenshot")], *["Done."] * 3)
    agent = Agent("a", model=first, tools=[screenshot])
    result = run_sync(agent, Task("Look.", images=[photo, picture()]))
    expected = [sent(picture(kind="jpeg"), "jpeg"), sent(picture()), *[sent(picture(50))] * 2]
    assert result.ok and images_of(server.requests[-1]) == expected

    for name in ROUTES:
        history = json.loads(json.dumps(result.history))
        assert run_sync(Agent("b", model=name), "And now?", history=history).ok
        assert (
            images_of((anthropic if name.startswith("anthropic") else openai).requests[-1])
            == expected
        )
    assert anthropic.invalid == openai.invalid == []


@pytest.mark.parametrize(
    "source",
    [b"%PDF-1.7", picture()[:200], picture(kind="bmp"), "https://a.test/a.png"],
    ids=range(4),
)
def test_what_no_provider_would_take_is_refused_at_once(source):
    with pytest.raises(ValueError, match=r"Save it again|Download"):
        Task("Look.", images=[source])


def test_a_large_image_is_scaled_down_and_costs_its_pixels_not_its_bytes(anthropic):
    task = Task("Look.", images=picture(2400, 1200))
    assert run_sync(Agent("a", model=ROUTES[0]), task, budget=Budget(tokens=12_000)).ok
    ((_, data),) = images_of(anthropic.requests)
    assert 10**6 < len(data) <= 5 * 10**6 and anthropic.invalid == []
    assert run_sync(Agent("a", model=ROUTES[0]), task, budget=Budget(tokens=1_000)).stop == "budget"


def test_a_16_bit_image_keeps_its_shade_when_it_is_scaled():
    PIL.Image.new("I;16", (2400, 10), 20_000).save(data := io.BytesIO(), "png")
    scaled = base64.b64decode(part_of(Image(data.getvalue()))["data"])
    assert PIL.Image.open(io.BytesIO(scaled)).getpixel((0, 0)) == (78, 78, 78, 255)


def test_compaction_drops_old_images_from_tools_and_keeps_the_tasks():
    turns = iter(range(100, 130))

    def shot(width: int) -> Image:
        return Image(picture(width))

    def script(request):
        if not request.tools:
            return "Notes."
        return ["Hmm. " * 100, call("shot", width=width)] if (width := next(turns, 0)) else "Done."

    agent = Agent("a", model=ScriptedModel(script), tools=[shot], context_window=6_000)
    result = run_sync(agent, Task("Look.", images=[picture()]))
    requests = agent.model.requests
    widths = [image["width"] for image in images_in(requests[-1].messages)]
    assert result.ok and any(not request.tools for request in requests)
    assert (widths[0], widths[-1]) == (40, 129) and len(widths) < 12
    assert len(list(images_in(result.history))) == 31


def test_a_model_that_takes_no_images_is_told_of_a_tools_but_fails_on_a_tasks(openai):
    def script(body):
        if images_of(body):
            return Rejection(400, "invalid_request_error", "image input is not supported")
        return "Done." if "cannot see images" in str(body) else use("screenshot")

    openai.script = script
    agent = Agent("a", model="openai:qwen3:8b", tools=[screenshot])
    assert run_sync(agent, "Look.").output == "Done."
    assert "image input" in run_sync(agent, Task("Look.", images=[picture()])).error


def test_the_coders_read_shows_an_image(repo):
    (repo.path / "logo.png").write_bytes(picture())
    repo.commit({"pointer.png": "version 1\n"})
    model = ScriptedModel(
        [[call("read", path=f"{name}.png") for name in ("logo", "pointer")], "Ok."]
    )
    assert run_sync(worktree(Coder(Agent("a", model=model)), repo=repo.path), "Look.").ok
    logo, pointer = model.requests[-1].messages[-1]["parts"]
    assert (logo["images"][0]["data"], pointer["text"]) == (sent(picture())[1], "1\tversion 1")


def test_patterns_and_replay_pass_images_on_and_other_vendors_agents_refuse_them(tmp_path):
    task, model = (
        Task("Look.", {"page": Image(picture(60))}, images=[picture()]),
        ScriptedModel(lambda request: "Seen."),
    )
    run_sync(Agent("a", model=model), task, on_event=Trace(tmp_path))
    run_sync(conversation([Agent("a", model=model)], max_rounds=1), task)
    planner = Agent("p", model=ScriptedModel(['{"steps": [{"id": "E1", "tool": "screenshot"}]}']))
    run_sync(plan_then_execute(planner, [screenshot], solver=Agent("a", model=model)), task)
    widths = [[image["width"] for image in images_in(one.messages)] for one in model.requests]
    assert widths == [[40, 60], [40, 60], [40, 50, 60]]

    assert run_sync(Agent("a", model=Replay(tmp_path)), task).output == "Seen."
    other = Task(task.prompt, task.input, images=[picture(41)])
    assert "an image" in run_sync(Agent("a", model=Replay(tmp_path)), other).error
    assert "cannot take images" in run_sync(External("codex"), task).error
