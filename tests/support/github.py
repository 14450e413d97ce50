"""A stand-in for GitHub's GraphQL API, with as much of it as `gh pr list|create|edit` use."""

import json
import re
import socketserver
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

URL = "https://github.localhost/team/project"
REPOSITORY = {
    "id": "R1",
    "name": "project",
    "owner": {"login": "team"},
    "viewerPermission": "WRITE",
}


class GitHub(socketserver.ThreadingUnixStreamServer):
    """`gh` reaches it by a Unix socket. `remote` is the bare repository behind it."""

    def __init__(self, path, remote):
        super().__init__(str(path), _Handler)
        self.remote, self.pulls = remote, []

    def answer(self, query, variables):
        given = variables.get("input", {})
        match re.search(r"(?:query|mutation) ?(\w*)", query)[1]:
            case "RepositoryInfo":
                return {"repository": REPOSITORY | {"defaultBranchRef": {"name": "main"}}}
            case "PullRequestList" | "PullRequestForBranch":
                head = variables.get("headBranch") or variables["headRefName"]
                nodes = [pull for pull in self.pulls if pull["headRefName"] == head]
                return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
            case "PullRequestByNumber":
                return {"repository": {"pullRequest": self.pulls[variables["pr_number"] - 1]}}
            case "PullRequestCreate":
                return {"createPullRequest": {"pullRequest": self._create(given)}}
            case "PullRequestUpdate":
                self.pulls[int(given.pop("pullRequestId")) - 1] |= given
                return {"updatePullRequest": {"__typename": "UpdatePullRequestPayload"}}
            case "PullRequestProjectItems":
                return {"repository": {"pullRequest": {"projectItems": {"nodes": []}}}}
        raise ValueError(f"The stand-in does not know this query: {query[:200]}")

    def _create(self, given):
        head, base = given["headRefName"], given["baseRefName"]
        if not {f"refs/heads/{head}", f"refs/heads/{base}"} <= set(self.remote.refs("refs/heads")):
            raise ValueError("Head and base must be branches.")
        if not self.remote.git("rev-list", f"{base}..{head}"):
            raise ValueError(f"No commits between {base} and {head}.")
        if any(pull["headRefName"] == head for pull in self.pulls):
            raise ValueError(f"A pull request already exists for {head}.")
        if not given["title"] or len(given["body"]) > 65_536:
            raise ValueError("The title is blank, or the body is too long.")
        number = len(self.pulls) + 1
        own = {"id": str(number), "number": number, "url": f"{URL}/pull/{number}", "state": "OPEN"}
        self.pulls.append(given | own)
        return own


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            body = {"data": self.server.answer(asked["query"], asked.get("variables") or {})}
        except ValueError as error:
            body = {"errors": [{"message": str(error)}]}
        self.send_response(200 if self.headers["Authorization"] == "token dummy" else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextmanager
def serving(repo, remote, monkeypatch):
    """Make `remote` the repository's origin, under a URL for which `gh` asks the stand-in."""
    repo.git("remote", "add", "origin", f"{URL}.git")
    repo.git("config", f"url.{remote.path}.pushInsteadOf", f"{URL}.git")
    repo.git("push", "-q", "origin", "main")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        Path(folder, "config.yml").write_text(f"http_unix_socket: {folder}/socket\n")
        variables = {"CONFIG_DIR": folder, "HOST": "github.localhost", "NO_UPDATE_NOTIFIER": "1"}
        for name, value in (variables | {"TOKEN": "dummy", "ENTERPRISE_TOKEN": "dummy"}).items():
            monkeypatch.setenv(f"GH_{name}", value)
        with GitHub(Path(folder, "socket"), remote) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield server
            server.shutdown()
