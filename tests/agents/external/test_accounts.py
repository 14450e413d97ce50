"""Which keys, limits and options each vendor's program is given."""

import json
import re
import subprocess

import pytest

from braidwork import Budget, External, fork, run_sync
from braidwork.agents.external import VENDORS
from braidwork.agents.external.adapter import AgentOptions
from tests.agents.external.recordings import stream
from tests.agents.external.test_vendors import TASK, log_in, option, session_of, writes

pytestmark = pytest.mark.usefixtures("no_gateway")
GATEWAY = "http://127.0.0.1:9"


def start_of(programs, monkeypatch, vendor, variables=None, **options):
    programs.install(vendor, "done")
    for name, value in (variables or {}).items():
        monkeypatch.setenv(name, value)
    assert run_sync(External(vendor, **options), "Why?").ok
    return programs.starts(vendor)[0]


@pytest.mark.parametrize("key", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"])
def test_a_gateway_gets_its_key_and_not_the_subscription(programs, home, monkeypatch, key):
    log_in(home, "claude-code")
    variables = {"ANTHROPIC_BASE_URL": GATEWAY, key: "its-own", "CLAUDE_CODE_OAUTH_TOKEN": "mine"}
    env = start_of(programs, monkeypatch, "claude-code", variables)["env"]
    assert [env.get(name) for name in variables] == [GATEWAY, "its-own", None]


def test_doctor_warns_of_a_gateway_with_no_key(cli, programs, home, monkeypatch):
    programs.install("claude-code")
    log_in(home, "claude-code")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", GATEWAY)
    assert re.search("warning agents .* login, through ANTHROPIC_BASE_URL", cli("doctor").out)


def test_codex_gets_openais_key_and_address_by_its_own_names(programs, monkeypatch):
    variables = {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": GATEWAY}
    start = start_of(programs, monkeypatch, "codex", variables)
    assert start["env"]["CODEX_API_KEY"] == "dummy"
    assert f'openai_base_url="{GATEWAY}"' in start["argv"]


def test_a_codex_login_in_the_keyring_is_seen(programs, home, monkeypatch):
    programs.install("codex", {"exits": 0})
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text('cli_auth_credentials_store = "keyring"')
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    assert VENDORS["codex"].credentials(AgentOptions()) == {}
    assert [start["argv"] for start in programs.starts("codex")] == [["login", "status"]]


def test_an_opencode_login_withholds_only_that_providers_key(programs, home, monkeypatch):
    log_in(home, "opencode")
    variables = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
    env = start_of(programs, monkeypatch, "opencode", variables)["env"]
    assert env.keys() & variables.keys() == {"ANTHROPIC_API_KEY"}


def test_each_program_gets_its_own_variables_and_no_others(programs, monkeypatch, vendor):
    own = {
        "claude-code": {"CLAUDE_CODE_CLIENT_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"},
        "codex": {"CODEX_ACCESS_TOKEN"},
        "opencode": set(),
    }
    variables = dict.fromkeys(set.union(*own.values()), "dummy")
    env = start_of(programs, monkeypatch, vendor, variables)["env"]
    assert env.keys() & variables.keys() == own[vendor]


def test_model_options_are_passed_on(cli, programs, vendor):
    programs.install(vendor, writes("a"))
    task = {"a": {"prompt": "Do.", "effort": "high"}}
    table = {vendor: {"effort": "low", "context_window": 150_000}}
    cli.run(task, "--worker", vendor, "--max-output-tokens", 9000, workers=table)
    (start,) = programs.starts(vendor)
    expected = {
        "claude-code": {
            "--effort high",
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS=9000",
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW=150000",
        },
        "codex": {'model_reasoning_effort="high"', "model_context_window=150000"},
        "opencode": {"--variant high", "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX=9000"},
    }
    given = " ".join([*start["argv"], *map("=".join, start["env"].items())])
    assert [one for one in expected[vendor] if one not in given] == []


def test_programs_that_run_at_once_share_a_dollar_limit(programs):
    all_started = f"until [ -d {programs.folder}/claude-code/3 ]; do sleep 0.05; done"
    programs.install("claude-code", *({"runs": all_started, "plays": "done"} for _ in range(4)))
    assert run_sync(
        fork(External("claude-code"), n=4, choose="all"), "Go.", budget=Budget(usd=1)
    ).ok
    assert sum(float(option(s, "--max-budget-usd")) for s in programs.starts("claude-code")) <= 1


def test_a_task_that_spends_its_share_goes_on_until_the_limit_is_spent(programs):
    spent = stream("claude-code", "done").replace('"success"', '"error_max_budget_usd"')
    spent = re.sub(r'(?<="costUSD": )[\d.]+', "0.4", spent)
    programs.install("claude-code", *({"prints": spent, "exits": 1} for _ in range(4)))
    result = run_sync(External("claude-code"), "Go.", budget=Budget(usd=1))

    starts = programs.starts("claude-code")
    shares = [float(option(start, "--max-budget-usd")) for start in starts]
    assert (result.stop, shares) == ("budget", pytest.approx([0.2, 0.4, 0.2], abs=1e-4))
    assert option(starts[-1], "--resume") == session_of("claude-code", "done")


def test_codex_is_stopped_by_the_usage_in_its_sessions_log(programs, home):
    log = home / f".codex/sessions/2030/01/02/rollout-{session_of('codex', 'done')}.jsonl"
    log.parent.mkdir(parents=True)
    log.write_text('{"info":{"total_token_usage":{"input_tokens":5000,"output_tokens":1}}}\n')
    programs.install("codex", "done")
    result = run_sync(External("codex"), "Go.", budget=Budget(tokens=1000))
    assert result.stop == "budget" and result.usage.input_tokens == 5000


def test_codexs_own_sandbox_allows_caches_but_not_other_slots(cli, programs, home):
    programs.install("codex", writes("a"))
    (home / ".cache/pip").mkdir(parents=True)
    cli.run(TASK, "--worker", "codex")
    argv = programs.starts("codex")[0]["argv"]
    assert str(home / ".cache/pip") in argv and str(home / ".cache/braidwork") not in argv
    assert "sandbox_workspace_write.network_access=true" in argv


def test_claude_codes_prompts_are_answered_by_our_rules(cli, programs):
    programs.install("claude-code", writes("a"))
    cli.run(TASK, "--worker", "claude-code", check="(true)")
    (start,) = programs.starts("claude-code")
    hook = json.loads(option(start, "--settings"))["hooks"]["PermissionRequest"][0]["hooks"][0]

    def allows(tool, **arguments):
        prompt = json.dumps({"cwd": start["cwd"], "tool_name": tool, "tool_input": arguments})
        return "allow" in subprocess.check_output(
            hook["command"], shell=True, input=prompt, text=True
        )

    assert allows("Bash", command="(true)") and allows("Write", file_path=".husky/pre-commit")
    assert not allows("Bash", command="(true); rm a")
    assert not any(allows("Edit", file_path=path) for path in ("../x", ".git", ".claude/x"))
