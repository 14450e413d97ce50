import signal
import threading

import pytest
from playwright.sync_api import expect

from tests.support.anthropic_server import text, use
from tests.support.browser import send_back, task
from tests.support.cli import by_task, said_last
from tests.support.processes import eventually
from tests.support.suites import CHECK, suite

MARKUP = "<img/src=x/onerror=alert(1)>"


@pytest.fixture
def open_page(cli, page, tmp_path):
    def write_and_open():
        assert cli("review", "--html", tmp_path / "page.html").code == 0
        page.goto((tmp_path / "page.html").as_uri())

    return write_and_open


def test_markup_stays_text_and_nothing_is_loaded(cli, repo, page, open_page):
    script = "</script></style><script>alert(1)</script>"
    repo.branch(f"\"'{MARKUP}", {f"{MARKUP}.html": f"{script}\n", "plain": f"{script}\n"})
    repo.git("switch", "-q", f"\"'{MARKUP}")
    repo.commit({}, f"Say {script}")
    repo.git("switch", "-q", "main")
    cli("merge", f"\"'{MARKUP}", "--check", "true")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_page()

    assert page.locator("h3 .id").inner_text() == f"\"'{MARKUP}"
    assert page.locator(".file summary code").all_text_contents() == [f"{MARKUP}.html", "plain"]
    assert page.locator(".diff ins").all_text_contents() == [script, script]
    assert script in page.locator(".summary").inner_text()
    assert [page.locator(tag).count() for tag in ("img", "script", "button")] == [0, 1, 0]
    assert requests == [page.url]


def test_long_output_opens_at_the_failure(cli, repo, page, open_page):
    repo.commit({"test_it.py": suite(guard="not has('named')")})
    check = f"seq 500; test ! -e unnamed && {CHECK}"
    cli.run({id: f"touch {id}" for id in ("named", "unnamed")}, check=check, max_repairs=0)
    open_page()

    named, unnamed = (task(page, id).locator(".output pre") for id in ("named", "unnamed"))
    assert task(page, "named").locator(".failing pre").text_content() == "test_it.T.test_guard"
    assert named.text_content().startswith("FAILED test_it.T.test_guard")
    assert named.evaluate("pre => pre.scrollTop") == 0 < unnamed.evaluate("pre => pre.scrollTop")


def test_both_sides_of_a_conflict_stand_beside_its_resolution(cli, repo, page, open_page):
    code = "import os\n{}\n\ndef f():\n    return {}\n"
    repo.commit({"m.py": code.format("", 0)})
    repo.branch("a", {"m.py": code.format("import a\n", 1)})
    repo.branch("b", {"m.py": code.format("import b\n", 0)})
    repo.branch("held", {"m.py": code.format("", 2)})
    repo.branch("deletes", {"m.py": None})
    cli("merge", "a", "b", "held", "deletes", "--check", "true")
    open_page()

    def sides(id):
        figures = task(page, id).locator("figure").all()
        return [figure.locator(".own").all_text_contents() for figure in figures]

    assert sides("b") == [["import a"], ["import b"], ["import a", "import b"]]
    assert sides("held") == [["    return 1"], ["    return 2"]]
    expect(task(page, "deletes")).to_contain_text("There are no lines to compare")
    assert page.locator("#shared .chip").all_text_contents() == ["a", "b", "held", "deletes"]
    assert task(page, "b").locator(".diff ins .k").text_content() == "import"


def test_the_page_works_by_keyboard_in_the_dark_and_when_narrow(cli, page, open_page):
    cli.run({"a": "echo 1 > a", "b": {"command": "seq 400 > b", "needs": "a"}})
    open_page()
    assert page.locator("#graph .edge").count() == 1
    expect(task(page, "b").locator("ins").first).to_be_hidden()
    for key in "jjo":
        page.keyboard.press(key)
    expect(task(page, "b").locator("ins").first).to_be_visible()
    page.keyboard.press("k")
    expect(task(page, "a")).to_be_focused()

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_accept_shows_a_refusal_and_then_brings_in_what_was_not_left_out(cli, repo, page, serve):
    tasks = {"a": "touch a", "b": "touch b", "c": {"command": "touch c", "needs": "b"}}
    base = cli.run(tasks, check="true").json["base"]
    page.goto(serve()[1])
    task(page, "b").get_by_label("Leave out").check()
    expect(page.locator("footer")).to_contain_text("leaving out b, c")
    page.get_by_label("As one commit").check()

    repo.write({"a": "mine\n"})
    page.get_by_role("button", name="Accept into main").click()
    expect(page.locator("#notice.red")).to_be_visible()
    assert repo.git("rev-parse", "main") == base

    repo.write({"a": None})
    page.get_by_role("button", name="Accept into main").click()
    expect(page.locator("footer")).to_contain_text("Accepted into main")
    expect(page.locator("#notice")).to_contain_text("Left out: b, c.")
    assert repo.files("main") == ["README.md", "a"]
    assert repo.git("rev-parse", "main^") == base


def test_a_held_task_that_is_sent_back_runs_again_with_the_comment(cli, anthropic, page, serve):
    seen, may_go_on = [], threading.Event()

    def mend(body):
        seen.append(said_last(body))
        may_go_on.wait(60)
        return [use("bash", command="mv bad good")]

    anthropic.script = by_task(a=[mend, [text("Renamed it.")]])
    cli.run({"a": "touch bad"}, check="test ! -e bad", max_repairs=0)
    page.goto(serve()[1])
    send_back(page, "a", "Call it good.")
    expect(page.locator("#status")).to_have_text("running")
    may_go_on.set()
    expect(page.locator("#status")).to_have_text("done")
    assert "A reviewer sent it back: Call it good." in seen[0]
    assert page.locator(".file summary code").all_text_contents() == ["good"]


def test_with_no_key_a_follow_up_waits_for_resume(cli, repo, page, serve, request):
    run = cli.run({"a": "echo 1 > a"}).json
    server, url = serve()
    page.goto(url)
    send_back(page, "a", "Make it 2.")
    expect(page.locator("#notice")).to_contain_text(f"braidwork resume {run['run']}")
    expect(page.locator("#notice")).to_contain_text("ANTHROPIC_API_KEY")
    server.send_signal(signal.SIGINT)
    assert cli.finish(server).code == 0

    def follow_up(body):
        assert "Make it 2.\n\nThat task was:\necho 1 > a" in said_last(body)
        return [use("bash", command="echo 2 > a")]

    script = by_task(**{"a-follow-up": [follow_up, [text("It is 2.")]]})
    request.getfixturevalue("anthropic").script = script
    assert cli("resume", "--json").statuses == {"a": "merged", "a-follow-up": "merged"}
    assert repo.read(run["branch"], "a") == "2"


def test_the_timeline_marks_the_critical_path_and_leads_to_each_log(
    cli, anthropic, page, open_page
):
    anthropic.script = by_task(second=[use("write", path="b", content="b"), "Wrote b."])
    second = {"prompt": "Go.", "needs": "first"}
    cli.run({"first": "sleep 0.5; touch a", "second": second}, check="true")
    open_page()

    assert page.locator(".lanes li").last.inner_text() == "queue"
    titles = page.locator(".bar.work.critical > title").all_text_contents()
    assert [title.partition(":")[0] for title in titles] == ["first", "second"]
    assert f"({anthropic.billed:,} tokens" in titles[1]
    expect(task(page, "second").locator(".log").get_by_text("Wrote b.").last).to_be_hidden()
    page.locator(".bar.work", has_text="second").locator("rect").click()
    expect(task(page, "second").locator(".log").get_by_text("Wrote b.").last).to_be_in_viewport()


def test_a_live_run_shows_its_trouble_and_is_steered_from_the_page(
    cli, repo, anthropic, page, serve, tmp_path
):
    def after(name):
        return f"until test -e {tmp_path}/{name}; do sleep 0.05; done"

    anthropic.script = by_task(
        asks=[use("bash", command=after("go")), use("bash", command="touch asked"), "Done."],
        told=[use("bash", command=after("told")), use("write", path="told", content=""), "Done."],
    )
    tasks = {"fails": f"{after('go')}; false", "asks": {"prompt": "Go."}, "told": {"prompt": "Go."}}
    plan = cli.plan(tasks | {"slow": "sleep 99"}, workers={"coder": {"ask": "touch *"}})
    process = cli.spawn("run", "--plan", plan, "--json")
    eventually(lambda: len(anthropic.requests) == 2)
    page.goto(serve()[1])
    task(page, "told").get_by_text("Tell it something").click()
    task(page, "told").get_by_role("textbox").fill("Be bri")
    top = task(page, "told").bounding_box()["y"]

    (tmp_path / "go").touch()
    expect(page.locator("#attention")).to_contain_text("The command exited 1")
    expect(page.locator(".question")).to_contain_text("touch asked")
    assert task(page, "told").bounding_box()["y"] == pytest.approx(top, abs=2)
    page.keyboard.type("ef.")
    task(page, "told").get_by_role("button", name="Tell").click()
    expect(page.locator("#notice")).to_contain_text("saved for told")
    (tmp_path / "told").touch()
    page.get_by_role("button", name="Approve").click()
    page.on("dialog", lambda dialog: dialog.accept())
    task(page, "slow").get_by_text("or drop it").click()
    task(page, "slow").get_by_role("button", name="Drop").click()

    statuses = {"fails": "failed", "asks": "merged", "told": "merged", "slow": "dropped"}
    assert cli.finish(process).statuses == statuses
    expect(page.locator("#status")).to_have_text("partial")
    assert any("Be brief." in said_last(body) for body in anthropic.requests)


def test_ticks_and_drafts_last_and_a_task_that_was_left_out_can_come_back(
    cli, repo, anthropic, page, serve
):
    fixes = [use("bash", command="echo fixed >> b"), "Fixed."]
    anthropic.script = by_task(
        c=[use("write", path="c", content=""), "Done."], **{"b-follow-up": fixes}
    )
    base = cli.run({"a": "touch a", "b": "echo b > b", "c": "false"}).json["base"]
    page.goto(serve()[1])
    task(page, "b").get_by_label("Leave out").check()
    task(page, "b").get_by_text("Send back with a comment").click()
    task(page, "b").get_by_role("textbox").fill("Fix it.")
    send_back(page, "c", "Try again.")
    expect(page.locator("#status")).to_have_text("done")
    expect(page.locator("#choice")).to_have_text("2 tasks to accept, leaving out b")
    page.get_by_role("button", name="Accept into main").click()
    expect(page.locator("footer")).to_contain_text("Accepted into main")
    assert repo.files("main") == ["README.md", "a", "c"]

    task(page, "b").get_by_role("button", name="Send back").click()
    expect(page.locator("#choice")).to_have_text("2 tasks to accept")
    expect(page.locator("#status")).to_have_text("done")
    page.get_by_role("button", name="Accept into main").click()
    expect(page.locator("footer")).to_contain_text("Accepted into main")
    assert repo.read("main", "b") == "b\nfixed"

    repo.git("reset", "-q", "--hard", base)
    expect(page.locator("#choice")).to_have_text("4 tasks to accept")


def test_the_preview_is_exact_and_long_names_are_readable(cli, repo, page, serve):
    ui, path = "feature/a-rather-long-name-for-the-ui-branch", "deep/" * 40 + "file"
    repo.branch("other", {"other": ""})
    repo.branch("api", {"api": ""})
    (
        repo.git("switch", "-q", "api"),
        repo.branch(ui, {path: "1\n"}),
        repo.git("switch", "-q", "main"),
    )
    cli("merge", "other", "api", ui)
    page.goto(serve()[1])
    task(page, "api").get_by_label("Leave out").check()
    expect(page.locator("#choice")).to_have_text(f"1 task to accept, leaving out api, {ui}")

    fits = "element => element.scrollWidth <= element.clientWidth"
    assert page.locator("nav .name").last.evaluate(fits)
    assert task(page, ui).locator(".file summary .quiet").evaluate(fits)
    repo.write({"other": "mine"})
    send_back(page, "other", "More.")
    expect(page.locator("#notice code").last).to_contain_text("braidwork resume")


def test_send_back_works_on_a_goal_and_says_when_the_budget_is_spent(cli, anthropic, page, serve):
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Go."}])
    scripts = {"a-follow-up": [use("write", path="b", content=""), "Done."]}
    anthropic.script = by_task(
        planner=[plan, "Done."], a=[use("write", path="a", content=""), "Done."], **scripts
    )
    cli("run", "Go.")
    page.goto(serve()[1])
    send_back(page, "a", "More.")
    expect(page.locator("#summary")).to_contain_text("done 2 of 2 tasks done")
    expect(page.locator("#summary")).to_contain_text("The goal is met.")

    cli("resume", "--max-tokens", anthropic.billed + 10)
    send_back(page, "a-follow-up", "Yet more.")
    expect(page.locator("#attention")).to_contain_text("The budget of")
    expect(page.locator("#status")).to_have_text("stopped")


def test_send_back_works_with_another_agent(cli, repo, page, serve):
    agent = {"command": "sh -c 'grep -q French && touch fr'"}
    cli.run({"a": {"prompt": "Go.", "worker": "x"}}, workers={"x": agent})
    page.goto(serve()[1])
    send_back(page, "a", "In French.")
    expect(page.locator("#status")).to_have_text("done")
    assert page.locator(".file summary code").all_text_contents() == ["fr"]
