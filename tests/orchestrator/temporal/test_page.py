"""The review page, on a run that is on Temporal."""

from playwright.sync_api import expect

from tests.support.anthropic_server import use
from tests.support.browser import send_back
from tests.support.cli import by_task


def test_a_held_task_that_is_sent_back_runs_again_on_the_workers(cli, model, temporal, page, serve):
    model.script = by_task(a=[use("bash", command="mv bad good"), "Renamed it."])
    cli.run({"a": "touch bad"}, *temporal, check="test ! -e bad", max_repairs=0)
    page.goto(serve()[1])
    send_back(page, "a", "Call it good.")
    expect(page.locator("#status")).to_have_text("done", timeout=90_000)
    assert "A reviewer sent it back: Call it good." in str(model.requests[0])
    assert page.locator(".file summary code").all_text_contents() == ["good"]
