import json

import pytest

from braidwork import UserError
from braidwork.orchestrator.config.plan import read_plan, write_plan

CLEAN = {
    "goal": "Café",
    "jobs": 2,
    "tasks": [
        {"id": "1", "needs": [], "prompt": "Écris\nça\n"},
        {"id": "1.10", "needs": ["1"], "command": "true", "timeout": 1.5},
    ],
}
TEXTS = {
    "toml": 'goal = "Café"\njobs = 2\n[[tasks]]\nid = 1\nprompt = """\nÉcris\nça\n"""\n'
    '[[tasks]]\nid = 1.10\nneeds = 1\ncommand = "true"\ntimeout = 1.5\n',
    "yaml": "goal: Café\njobs: 2\ncheck:\ntasks:\n"
    "- id: 1\n  needs:\n  prompt: |\n    Écris\n    ça\n"
    "- id: 1.10\n  needs: 1\n  command: true\n  timeout: 1.5\n",
    "json": json.dumps(CLEAN, indent=1, ensure_ascii=False).replace('"1.10"', "1.10"),
}


@pytest.mark.parametrize("format", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_plan_reads_the_same_however_it_was_saved(tmp_path, format, encoding, newline):
    path = tmp_path / f"PLAN.{format.upper()}"
    path.write_text(TEXTS[format], encoding=encoding, newline=newline)
    assert read_plan(path).as_document() == CLEAN


@pytest.mark.parametrize("format", TEXTS)
def test_a_plan_that_is_written_reads_back(tmp_path, format):
    (tmp_path / "in.json").write_text(
        json.dumps(CLEAN | {"prices": {"a:b": {"input": 1, "output": 2}}})
    )
    plan = read_plan(tmp_path / "in.json")
    write_plan(plan, tmp_path / f"out.{format}")
    assert read_plan(tmp_path / f"out.{format}") == plan


def test_a_plan_pasted_from_a_chat_with_its_fence_and_stray_spaces(tmp_path):
    text = TEXTS["toml"].replace("needs = 1", 'needs = [" 1 "]')
    (tmp_path / "plan.toml.txt").write_text(f"```toml\n{text}```\n", encoding="utf-8")
    assert read_plan(tmp_path / "plan.toml.txt").as_document() == CLEAN


def tasks(*entries):
    return json.dumps({"tasks": [{"command": "true", **entry} for entry in entries]})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (tasks({"id": "a", "needs": "b"}, {"id": "b", "needs": "a"}), "cycle: a needs b needs a"),
        (tasks({"id": "a", "needs": "a"}), "cycle: a needs a"),
        (tasks({"id": "api"}, {"id": "b", "needs": "apj"}), "'b' needs 'apj'.*Did you mean 'api'"),
        (tasks({"id": "a"}, {"id": "a"}), "two tasks have the id 'a'"),
        (tasks({"id": "api"}, {"id": "API"}), "'api' and 'API' differ only in case"),
        (tasks({"id": "a"}, {"id": "a/b"}), "cannot have both 'a' and 'a/b'"),
        (tasks({"id": "two words"}), "task 'two words'.*valid git ref name.*' '"),
        (tasks({"id": "x.lock"}), "does not allow '.lock'"),
        (tasks({"id": "a\x1b[2J"}), r"does not allow '\\x1b'"),
        (tasks({"id": "a", "need": "b"}), "task 'a': unknown key 'need'. Did you mean 'needs'"),
        (tasks({"id": "a", "prompt": "Do."}), "task 'a': it has both a prompt and a command"),
        (tasks({"id": "a", "command": " "}), "task 'a': it has neither prompt nor command"),
        (tasks({}), "task number 1: `id` is missing"),
        (tasks({"id": "a", "timeout": "5m"}), "task 'a': timeout: '5m' should be a valid number"),
        (tasks({"id": "a", "model": "sonnet"}), "task 'a': model: .*PROVIDER:NAME"),
        (tasks({"id": "a", "for_each": "*"}), r"no \{files\} to fill in"),
        (tasks(*({"id": n} for n in range(10_001))), "10,001, and a plan may have 10,000"),
        ('{"task": []}', "unknown key 'task'. Did you mean 'tasks'"),
        ('{"tasks": [], "prices": {"m": {"inputs": 1}}}', "prices.m: unknown key 'inputs'. Did"),
        ('{"tasks": [], "workers": {"w": {"modle": 1}}}', "workers.w: .*Did you mean 'model'"),
        ('{"tasks": []}', "there are no tasks"),
        ('{"tasks": {"id": "a"}}', "it must be a list"),
        ('{"tasks": [], "tasks": []}', "'tasks' is given twice"),
        ('{"tasks": [],}', "no trailing commas"),
        (tasks({"id": "api"}, {"id": "b", "needs": "API"}), "Did you mean 'api'"),
        ("[1]", "should be a table"),
        ("{\u201ctasks\u201d: []}", "not valid JSON.*line 1.*curly quotes"),
        (" " * (16 * 2**20 + 1), "over 16 MB"),
        ('{\n"goal": "caf\udce9"}', "line 2: not UTF-8. Save it as UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_plan_is_refused_with_file_task_and_cause(tmp_path, text, said):
    path = tmp_path / "plan.json"
    path.write_text(text, encoding="utf-8", errors="surrogateescape")
    with pytest.raises(UserError, match=f"plan.json.*{said}") as raised:
        read_plan(path)
    assert raised.value.hint and "\n" not in str(raised.value)


def test_a_repeated_yaml_key_is_not_silently_dropped(tmp_path):
    (path := tmp_path / "plan.yml").write_text("tasks:\n- id: a\n  command: x\n  id: b\n")
    with pytest.raises(UserError, match="'id' is given twice"):
        read_plan(path)
