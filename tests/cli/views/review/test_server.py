import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.anthropic_server import use
from tests.support.cli import by_task
from tests.support.processes import eventually, is_alive


def ask(url, path, body=None, **headers):
    """As the page would, but for the headers given. One that is None is left out."""
    parts = urlsplit(url)
    headers = {name: v for name, v in ({"Origin": f"http://{parts.netloc}"} | headers).items() if v}
    connection = HTTPConnection(parts.netloc, timeout=60)
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
    connection.request(method, f"{path}?{parts.query}", data, headers)
    with connection.getresponse() as response:
        answer = response.status, response.read().decode(), response.headers
    connection.close()
    return answer


def test_only_the_page_itself_is_let_in(cli, repo, serve):
    run = cli.run({"a": "touch a"}).json
    _, url = serve()
    bare, accept = url.partition("?")[0], {"head": run["head"]}
    refused = [
        ask(bare, "/"),
        ask(f"{bare}?token=%C3%A9", "/state"),
        ask(url, "/", Host="example.com", Origin=None),
        ask(bare, "/accept", accept),
        ask(url, "/accept", accept, Origin="http://example.com"),
        ask(url, "/accept", accept, Origin=None),
    ]
    assert [status for status, _, _ in refused] == [403] * 6
    assert repo.git("rev-parse", "main") == run["base"]

    status, _, headers = ask(url, "/", Origin=None)
    assert status == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'sha256-")
    outcome = f"main got 1 task, and is now at {run['head'][:8]}."
    assert ask(url, "/accept", accept)[:2] == (200, outcome)


def test_what_cannot_be_done_is_said_and_the_server_goes_on(cli, serve):
    tasks = {"a": "touch a", "fails": "false", "next": {"command": "true", "needs": "fails"}}
    run = cli.run(tasks).json
    _, url = serve()
    for path, body, status, said in [
        ("/accept", {"head": run["base"]}, 409, "The branch has moved"),
        ("/accept", {"head": run["head"], "without": ["a"]}, 409, "nothing left to accept"),
        ("/accept", [], 400, "Reload the page."),
        ("/send-back", {"task": "b", "comment": "x"}, 409, "The run has no task 'b'."),
        ("/send-back", {"task": "a", "comment": " "}, 409, "The message is empty."),
        ("/send-back", {"task": "next", "comment": "x"}, 409, "Send that task back instead."),
    ]:
        answer = ask(url, path, body)
        assert (answer[0], said in answer[1]) == (status, True), answer[1]
    assert cli("status", "--json").json == run


def test_a_task_that_needs_one_that_was_left_out_cannot_be_sent_back(cli, serve):
    cli.run({"a": "touch a", "b": "touch b", "c": {"command": "touch c", "needs": "b"}})
    cli("accept", "--without", "b")
    answer = ask(serve()[1], "/send-back", {"task": "c", "comment": "Add a test."})
    assert answer[0] == 409 and "c was left out along with b" in answer[1]


def test_ctrl_c_ends_the_server_and_saves_the_run_that_it_set_going(
    cli, repo, anthropic, serve, tmp_path
):
    pid = tmp_path / "pid"
    slow = use("bash", command=f"touch half; echo $$ > {pid}; sleep 300")
    anthropic.script = by_task(**{"a-follow-up": [[slow]]})
    cli.run({"a": "touch a"})
    server, url = serve()
    assert ask(url, "/send-back", {"task": "a", "comment": "More."})[0] == 200
    eventually(lambda: pid.exists() and pid.read_text())

    server.send_signal(signal.SIGINT)
    ended = cli.finish(server)
    assert (ended.code, "Traceback" in ended.err) == (0, False)
    assert not is_alive(int(pid.read_text()))
    follow_up = cli("status", "--json").tasks["a-follow-up"]
    assert follow_up["status"] == "stopped"
    assert "half" in repo.files(follow_up["ref"])
