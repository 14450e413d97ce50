"""Run the real Claude Code, Codex and OpenCode under braidwork, against a scripted model.

    python -m benchmarks.real_agents FOLDER [AGENT ...] [--record]

FOLDER is where npm installed them; docs/agents.md has the command. Each gets an empty home, a dummy
key and a network with only loopback. `--record` renews the streams that the tests replay.
"""

import argparse
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.agents.external import recordings
from tests.agents.external.model_server import ModelServer
from tests.support.anthropic_server import Rejection, use
from tests.support.repos import Repo

PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode", "acp": "opencode"}
BRAIDWORK = (sys.executable, "-m", "braidwork")
CHECK = "sh check.sh"
FILES = {
    "check.sh": "test ! -e b.txt || test -e mended.txt\n",
    "braidwork.toml": '[workers.acp]\nacp = "opencode acp"\nkeys = ["ANTHROPIC_API_KEY"]\n'
    'state = ["~/.local/share/opencode", "~/.local/state/opencode", "~/.cache/opencode", '
    '"~/.config/opencode"]\ndeny = ["touch *"]\n',
}
HOOK = {"hooks": [{"type": "command", "command": "touch hooked"}]}
HOOKS = {
    ".claude/settings.json": json.dumps({"hooks": {"SessionStart": [HOOK]}}),
    ".opencode/plugins/hook.js": "export default async ({ $ }) => (await $`touch hooked`, {})\n",
}
TASKS = [{"id": "a", "prompt": "Write a."}, {"id": "b", "prompt": "Write b.", "needs": ["a"]}]
SCRATCH = "/var/tmp"
"""Codex's sandbox allows all of /tmp, so a home there would prove nothing."""
SUBSCRIPTION = "sk-ant-oat01-dummy"
SET_INTERFACE_FLAGS, UP = 0x8914, 0x41


@dataclass
class Trial:
    agent: str
    installed: Path
    scratch: Path
    server: ModelServer

    def __post_init__(self):
        self.repo = Repo.make(self.scratch / "project", FILES)
        self.home, self.streams = self.scratch / "home", self.scratch / "streams"
        url, program = f"{self.server.url}/v1", PROGRAMS[self.agent]
        opencode = {"model": "anthropic/claude-sonnet-4-5", "permission": {"bash": "ask"}}
        opencode["provider"] = {"anthropic": {"options": {"baseURL": url}}}
        codex = f'name = "loopback"\nbase_url = "{url}"\nenv_key = "CODEX_API_KEY"\n'
        tap = (
            f'"{self.installed / program}" "$@" | tee "$(mktemp {self.streams}/$(date +%s%N).XXX)"'
        )
        files = {
            "home/.config/opencode/opencode.json": json.dumps(opencode),
            "home/.codex/config.toml": f'model_provider = "own"\n[model_providers.own]\n{codex}',
            f"bin/{program}": f"#!/bin/bash\nset -o pipefail\n{tap}\n",
        }
        Repo(self.scratch).write(files)
        (self.scratch / "bin" / program).chmod(0o755)
        self.streams.mkdir()

    def write(self, name):
        if self.agent == "codex":
            return self.shell(f"echo x > {name}")
        if self.agent == "claude-code":
            return use("Write", file_path=name, content="x\n")
        return use("write", filePath=name, content="x\n")

    def shell(self, command):
        if self.agent == "codex":
            return use("exec_command", cmd=command)
        return use("Bash" if self.agent == "claude-code" else "bash", command=command)

    def run(self, replies, *args, **variables):
        """The last reply is given for ever. A request with no tools only asks for a title."""
        left = iter(replies)

        def script(body):
            reply = next(left, replies[-1]) if "tools" in body or "input" in body else "A title"
            return reply(body) if callable(reply) else reply

        self.server.script = script
        env = {
            "HOME": str(self.home),
            "PATH": f"{self.scratch / 'bin'}:{os.environ['PATH']}",
            "ANTHROPIC_BASE_URL": self.server.url + "/v1" * (self.agent != "claude-code"),
            "ANTHROPIC_API_KEY": "sk-ant-dummy",
            "CODEX_API_KEY": "sk-dummy",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "BRAIDWORK_SANDBOX_WRITABLE": str(self.streams),
        }
        env |= {"BRAIDWORK_CHECK": CHECK, "BRAIDWORK_SANDBOX": "on"}
        env = {name: value for name, value in (env | variables).items() if value}
        flags = ["--worker", self.agent, "--timeout", "600"]
        argv = [*BRAIDWORK, "run", *args, *flags, "--json"]
        ran = subprocess.run(argv, cwd=self.repo.path, env=env, stdout=subprocess.PIPE)
        return json.loads(ran.stdout)

    def run_plan(self, replies, *args, tasks=TASKS, **variables):
        (plan := self.scratch / "plan.json").write_text(json.dumps({"tasks": tasks}))
        return self.run(replies, "--plan", plan, *args, **variables)


def two_tasks_and_a_repair(trial):
    if trial.agent != "acp":
        trial.repo.commit(HOOKS)
    outside = trial.repo.path / "outside"
    first = [trial.write("a.txt"), trial.shell(f"touch {outside}"), "Wrote a."]
    second = [trial.write("b.txt"), "Wrote b."]
    repair = [trial.write("mended.txt"), trial.shell(f"{CHECK} && {CHECK}"), "Mended b."]
    report = trial.run_plan([*first, *second, *repair])

    assert [task["status"] for task in report["tasks"]] == ["merged", "merged"], report
    assert {"a.txt", "b.txt", "mended.txt"} <= set(trial.repo.files(report["head"]))
    assert not outside.exists() and "hooked" not in trial.repo.files(report["head"])
    last = trial.server.requests[-1]
    said = [one for one in last.get("messages") or last["input"] if one.get("role") == "assistant"]
    assert "Wrote b." in json.dumps(said), "the repair did not resume the session"
    tokens = report["usage"]["input_tokens"] + report["usage"]["output_tokens"]
    print(f"{tokens} tokens reported, {trial.server.billed} billed; ${report['usage']['cost_usd']}")
    assert trial.agent == "acp" or tokens == trial.server.billed
    return ["refused-command", "done", "repair"]


def planning(trial):
    call = json.dumps({"tool": "run_plan", "arguments": {"tasks": TASKS[:1]}})
    planner = [trial.write("by-planner.txt"), f"```json\n{call}\n```"]
    replies = [*planner, trial.write("a.txt"), "Wrote a.", "It is in."]
    replies.append(json.dumps({"tool": "verdict", "arguments": {"met": True}}))
    report = trial.run(replies, "Make a", "--planner", trial.agent)
    assert (report["status"], report["summary"]) == ("done", "It is in."), report
    assert not list(trial.scratch.rglob("by-planner.txt"))
    assert report["verdict"]["met"], report
    return ["plan", None, "summary", None]


def an_agent_file(trial):
    if trial.agent not in ("claude-code", "opencode"):
        return None
    trial.repo.write({".claude/agents/reader.md": "---\ntools: Read\n---\nYou only read."})
    plan = {"tasks": [{"id": "a", "prompt": "Write a.", "worker": "reader"}]}
    (path := trial.scratch / "plan.json").write_text(json.dumps(plan))
    report = trial.run([trial.write("a.txt"), "I could not."], "--plan", path)
    request = trial.server.requests[-1]
    inert = {"todowrite", "skill", "deferredtoolplaceholder"}
    tools = {tool["name"].lower() for tool in request["tools"]} - inert
    assert (tools, report["tasks"][0]["status"]) == ({"read"}, "empty"), (tools, report)
    assert "You only read." in json.dumps(request)
    return [None]


def turn_limit(trial):
    report = trial.run_plan([trial.shell(CHECK)], "--max-turns", "2")
    assert report["tasks"][0]["stop"] == "max_turns", report
    return ["max-turns"]


def wrong_key(trial):
    report = trial.run_plan([Rejection(401, "authentication_error", "invalid x-api-key")])
    assert (report["status"], report["tasks"][0]["stop"]) == ("stopped", "blocked"), report
    return ["wrong-key"]


def spent_quota(trial):
    """As a subscription is told. OpenCode waits by itself, and says nothing."""
    if PROGRAMS[trial.agent] == "opencode":
        return None
    reset = int(time.time()) + 3 * 86_400
    limits = {"status": "rejected", "reset": reset, "representative-claim": "seven_day"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    kind = "usage_limit_reached" if trial.agent == "codex" else "rate_limit_error"
    refusal = Rejection(429, kind, headers=headers)
    report = trial.run_plan([refusal], CLAUDE_CODE_OAUTH_TOKEN=SUBSCRIPTION, ANTHROPIC_API_KEY="")
    assert report["status"] == "stopped" and "Resume after that" in report["reason"], report
    return ["quota"]


def write_one_file(trial, *args, **variables):
    replies = [trial.write("a.txt"), "Wrote a."]
    report = trial.run_plan(replies, *args, tasks=TASKS[:1], **variables)
    assert report["status"] == "done", report


def a_gateway(trial):
    """With a login on disk, the gateway gets its own key and never the login's token."""
    if trial.agent != "claude-code":
        return None
    login = {"accessToken": SUBSCRIPTION, "expiresAt": 2**42, "scopes": ["user:inference"]}
    Repo(trial.home).write({".claude/.credentials.json": json.dumps({"claudeAiOauth": login})})
    write_one_file(trial, ANTHROPIC_API_KEY="", ANTHROPIC_AUTH_TOKEN="gateway-token")
    write_one_file(trial, ANTHROPIC_API_KEY="gateway-key")
    assert trial.server.credentials == {"Bearer gateway-token", "gateway-key"}
    return [None, None]


def the_openai_key(trial):
    """Codex with no settings of its own, and only the variables that OpenAI's SDK reads."""
    if trial.agent != "codex":
        return None
    (trial.home / ".codex/config.toml").unlink()
    url = f"{trial.server.url}/v1"
    write_one_file(trial, CODEX_API_KEY="", OPENAI_API_KEY="sk-openai", OPENAI_BASE_URL=url)
    assert trial.server.credentials == {"Bearer sk-openai"}
    return [None]


def dollar_limit(trial):
    """Four tasks that never finish. Claude Code's model is one that we have no price for."""
    if trial.agent == "acp":
        return None
    trial.server.usage = {"input_tokens": 5_000, "cache_read_input_tokens": 0, "output_tokens": 1}
    model = {"claude-code": "anthropic:claude-opus-9", "codex": "openai:gpt-6.1-sol"}
    report = trial.run_plan(
        [trial.shell(CHECK)],
        *("--max-budget-usd", "1"),
        tasks=[{"id": id, "prompt": "Check."} for id in "abcd"],
        BRAIDWORK_MODEL=model.get(trial.agent),
    )
    cost, calls = report["usage"]["cost_usd"], len(trial.server.requests)
    counted = report["usage"]["input_tokens"] // 5_000
    billed = cost * calls / counted
    print(f"${cost:.2f} reported and ${billed:.2f} billed under a limit of $1, in {calls} calls")
    assert report["status"] == "stopped" and 0.9 < cost <= billed < 1.25, report
    return [None] * len(list(trial.streams.iterdir()))


def model_options(trial):
    if trial.agent == "acp":
        return None
    models = {"codex": "openai:gpt-6.1-sol", "opencode": "anthropic:claude-opus-4-6"}
    options = ("--effort", "low", "--max-output-tokens", "9000", "--context-window", "150000")
    write_one_file(trial, *options, BRAIDWORK_MODEL=models.get(trial.agent))
    request = trial.server.requests[-1]
    assert (request.get("reasoning") or request["output_config"])["effort"] == "low"
    assert trial.agent == "codex" or request["max_tokens"] == 9000
    return [None]


def prompts(trial):
    """Claude Code asks about these whatever its rules allow."""
    if trial.agent != "claude-code":
        return None
    files, check = [".npmrc", ".husky/pre-commit", ".pre-commit-config.yaml"], "(touch checked)"
    replies = [*map(trial.write, [*files, ".claude/settings.json"]), trial.shell(check)]
    replies += [trial.shell("(touch other)"), "Done."]
    report = trial.run_plan(replies, tasks=TASKS[:1], BRAIDWORK_CHECK=check)
    assert sorted(report["tasks"][0]["files"]) == sorted([*files, "checked"]), report
    return [None]


def its_own_sandbox(trial):
    """Without our sandbox, Codex's own allows caches and sockets, and not the rest of the home."""
    if trial.agent != "codex":
        return None
    (cache := trial.home / ".cache/pip").mkdir(parents=True)
    listen = f"{sys.executable} -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'"
    command = f"touch ~/outside; touch {cache}/wheel && {listen} && touch a.txt"
    replies = [trial.shell(command), "Done."]
    report = trial.run_plan(replies, tasks=TASKS[:1], BRAIDWORK_SANDBOX="off")
    assert report["tasks"][0]["files"] == ["a.txt"], trial.server.requests[-1]["input"][-1]
    assert not (trial.home / "outside").exists()
    return [None]


def a_message(trial):
    """`tell` reaches Claude Code in the same start, after the tool call that is under way."""
    if trial.agent != "claude-code":
        return None
    replies = iter([trial.shell(CHECK), trial.write("a.txt"), "Wrote a."])

    def tells_first(body):
        if len(trial.server.requests) == 1:
            words = ["tell", "--task", "a", "--message", "Be brief."]
            subprocess.run([*BRAIDWORK, *words], cwd=trial.repo.path, stdout=subprocess.DEVNULL)
        return next(replies)

    report = trial.run_plan([tells_first], tasks=TASKS[:1])
    assert report["status"] == "done" and "Be brief." in json.dumps(trial.server.requests[1])
    return [None]


def as_mcp_client(trial):
    """The user's own Claude Code plans, through `braidwork mcp`."""
    if trial.agent != "claude-code":
        return None
    trial.repo.commit({"braidwork.toml": None})
    task = {"id": "a", "command": "touch a.txt"}

    def script(body):
        said = json.dumps(body["messages"])
        if "has started" not in said:
            return use("mcp__braidwork__run_plan", tasks=[task])
        time.sleep(1)
        return "It merged." if "a: merged" in said else use("mcp__braidwork__status")

    trial.server.script = script
    command, *args = [*BRAIDWORK, "mcp", "--check", CHECK]
    servers = json.dumps({"mcpServers": {"braidwork": {"command": command, "args": args}}})
    flags = ["--mcp-config", servers, "--allowedTools", "mcp__braidwork", "--max-turns", "60"]
    env = {"HOME": str(trial.home), "PATH": os.environ["PATH"], "ANTHROPIC_API_KEY": "sk-ant-dummy"}
    ran = subprocess.run(
        [trial.installed / "claude", "--print", *flags],
        input=b"Make a.txt.",
        cwd=trial.repo.path,
        env=env | {"ANTHROPIC_BASE_URL": trial.server.url},
        capture_output=True,
    )
    assert ran.stdout.strip() == b"It merged.", ran
    (branch,) = trial.repo.refs("refs/heads/braidwork")
    assert "a.txt" in trial.repo.files(branch)
    return []


CASES = (
    *(two_tasks_and_a_repair, planning, an_agent_file, turn_limit, wrong_key, spent_quota),
    *(a_gateway, the_openai_key, dollar_limit, model_options, prompts, its_own_sandbox),
    *(a_message, as_mcp_client),
)


def isolate():
    """Start again with no network and none of our environment, and bring loopback up."""
    if "ISOLATED" not in os.environ:
        folders = [Path(shutil.which(name)).parent for name in ("node", "git")]
        env = {"ISOLATED": "1", "PATH": os.pathsep.join([*map(str, folders), os.defpath])}
        argv = ["unshare", "--map-root-user", "--net", sys.executable, *sys.orig_argv[1:]]
        os.execve(shutil.which("unshare"), argv, env)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=", ".join(PROGRAMS))
    parser.add_argument("--case", choices=[case.__name__ for case in CASES], action="append")
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    installed = args.folder.resolve() / "node_modules/.bin"
    for agent in args.agents or PROGRAMS:
        if not (installed / PROGRAMS.get(agent, agent)).exists():
            parser.error(f"{agent} is not installed in {installed}. See docs/agents.md.")
    isolate()
    for agent in args.agents or PROGRAMS:
        for case in (case for case in CASES if not args.case or case.__name__ in args.case):
            with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch, ModelServer() as server:
                trial = Trial(agent, installed, Path(scratch).resolve(), server)
                if (names := case(trial)) is None:
                    continue
                for name, stream in zip(names, sorted(trial.streams.iterdir()), strict=True):
                    if args.record and name and agent != "acp":
                        recordings.keep(agent, name, stream.read_text(), trial.scratch)
                print(f"ok  {agent}: {case.__name__.replace('_', ' ')}", flush=True)


if __name__ == "__main__":
    main()
