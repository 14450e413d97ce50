import json
import re

import pytest

from braidwork import UserError
from braidwork.orchestrator.config.plan import read_plan_with_notes

HEADINGS = """\
# Export

Never touch the importer.

## Task 1: Choose columns
- [x] **Step 1: List them**

## Task 2: Write rows
```
## Task 9: Only an example
```
**Acceptance criteria:**
- Commas are quoted
  - even in names
- Rows end in CRLF

**Files:**
- rows.py

## Task 3: Add the command
## Task 4: Describe it
Depends on: Task 2

## Task 5: Announce it

## Done when
- [ ] All is green
"""
SPEC_KIT = """\
# Tasks: Export
Never touch the importer.
## Phase 1: Setup
- [x] T001 Choose columns
- [ ] T002 [P] Make the package
## Phase 2: Rows
- [ ] T003 [P] [US1] Write rows
- [ ] T004 [P] [US1] Write headers
- [ ] T005 [P] Join them (depends on T003-T004)
- [ ] T006 Add the command
"""
KIRO = """\
# Implementation Plan
Never touch the importer.
- [ ] 1. Rows
  - [x] 1.1 Choose columns
  - [-] 1.2 Write rows
    - _Requirements: 1.1_
  - [ ]* 1.3 Test rows
- [ ] 2. Add the command
- [ ]* 2.1 Test the command
- [ ] 3. Describe it
"""
OPENCODE = """\
# Export
### Must NOT Have
- Never touch the importer.
## TODOs
- [ ] 1. Write rows
  - **Blocks**: 3
- [ ] 2. Write headers
  - **Blocked By**: None
- [ ] 3. Add the command

  **Parallelizable**: NO (depends on 2)
## Final Verification Wave
- [ ] F1. Audit
- [ ] F2. Review
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **saved):
        is_text = isinstance(content, str)
        path = tmp_path / ("plan.md" if is_text else "tasks.json")
        path.write_text(content if is_text else json.dumps(content), **saved)
        plan, notes = read_plan_with_notes(path)
        return {task.id: task for task in plan.tasks}, " ".join(notes)

    return read


def needs(tasks):
    return {id: " ".join(sorted(task.needs)) for id, task in tasks.items()}


def master(id, status="pending", *dependencies, **more):
    return {"id": id, "title": "Work", "status": status, "dependencies": dependencies, **more}


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-16", "newline": "\r\n"}])
@pytest.mark.parametrize(
    ("text", "order", "said"),
    [
        (HEADINGS, {"2": "", "3": "2", "4": "2", "5": "3 4"}, "headings.*done: 1.*not tasks: 27"),
        (
            SPEC_KIT,
            {
                "T002": "",
                "T003": "T002",
                "T004": "T002",
                "T005": "T002 T003 T004",
                "T006": "T003 T004 T005",
            },
            "spec-kit.*done: T001",
        ),
        (KIRO, {"1.2": "", "2": "1.2", "3": "2"}, "Kiro.*done: 1.1.*optional: 1.3, 2.1"),
        (OPENCODE, {"1": "", "2": "", "3": "1 2", "F1": "1 2 3", "F2": "1 2 3"}, "oh-my-opencode"),
    ],
)
def test_each_form_keeps_its_order_and_its_rules(read, text, order, said, saved):
    tasks, notes = read(text, **saved)
    assert needs(tasks) == order
    assert all("Never touch the importer." in task.prompt for task in tasks.values())
    assert re.search(said, notes)


def test_acceptance_criteria_become_done_when(read):
    tasks, _ = read(HEADINGS)
    assert tasks["2"].done_when == ("Commas are quoted - even in names", "Rows end in CRLF")


@pytest.mark.parametrize("criteria", ["**TDD**:\n- [ ] It runs", "**QA**:\n```\nIt runs\n```"])
def test_criteria_may_be_under_a_second_label(read, criteria):
    tasks, _ = read(f"## Task 1: A\n**Acceptance Criteria**:\n\n{criteria}\n**Commit**:\n- Yes")
    assert tasks["1"].done_when == ("It runs",)


def test_a_heading_that_escapes_nested_fences_does_not_cut_a_task_short(read):
    quoted = "```md\n```sh\nls\n```\n## Usage\n```sh\nls\n```\n"
    tasks, _ = read(f"### Task 1: A\n{quoted}**Step 2: Commit**\n### Task 2: B")
    assert "Step 2" in tasks["1"].prompt
    assert "Step 2" not in tasks["2"].prompt


def test_a_quoted_document_with_blocks_of_its_own_hides_no_task(read):
    quoted = "```md\n```sh\nls\n```\n## Task 9: Quoted\n```\n"
    tasks, _ = read(f"## Task 1: A\n{quoted}## Task 2: B\n```\nls\n```\n## Task 3: C")
    assert needs(tasks) == {"1": "", "2": "1", "3": "2"} and quoted.strip() in tasks["1"].prompt


@pytest.mark.parametrize(
    ("text", "ids", "said"),
    [
        ("## Phase 0: A\n## Wave 1: B\n## Aside\n## Phase 2: C", "0 1 2", "not tasks: 'Aside'"),
        ("## Task 1: A\n## Task 1B: B\n## Phase 2 Acceptance", "1 1B", "'Phase 2 Acceptance'"),
        ("## TODOs\n### - [x] 1. A\n### - [ ] 2. B\nDone when:\n- [ ] C", "2", "done: 1"),
        ("## Task 1: A (skipped)\n## Task 2: B\nStatus: done\n## Task 3: C", "3", "skipped: 1"),
        ("## Phase 1: A\n### Success Criteria\n- [ ] Z\n## Phase 2: B", "1 2", "headings"),
        ("## Story 1: A\n## Story 2: B\n## Validation\n### Story 1\n- [ ] Z", "1 2", "headings"),
        ("- [ ] Task 1\n- [ ] Task 2\n## Task 1: A\n## Task 2: B", "1 2", "headings"),
        ("## Code\n### Step 1: A\n## Testing\n### Step 2: B", "1 2", "headings"),
    ],
)
def test_headings_as_people_write_them(read, text, ids, said):
    tasks, notes = read(text)
    assert " ".join(tasks) == ids and said in notes


def test_a_task_may_block_a_range(read):
    text = OPENCODE.replace("Blocks**: 3", "Blocks**: 1-3")
    assert needs(read(text)[0])["2"] == "1"


def test_a_final_wave_after_headings_is_the_last_task(read):
    tasks, _ = read("## Task 1: A\n## Final Verification Wave\n- [ ] F1. Audit")
    assert needs(tasks) == {"1": "", "Final": "1"}


def test_a_kiro_child_is_told_of_its_parent(read):
    assert "part of task 1: Rows" in read(KIRO)[0]["1.2"].prompt


@pytest.mark.parametrize(
    "text",
    [
        "## Phase 1\n- [ ] A\n## Phase 2\n- [ ] B",
        "## Step 1\n1. A\n## Step 2\n2. B",
        "## 1. Background\nWhy.\n## 2. Tasks\n1. A\n2. B",
        "## Step 1\n1. A\n## Step 2\n2. B\n## Step 3\nLater.",
        "## Phase 1\n- [ ] A\n- [ ] B\n## Phase 2\n## Release steps\n### 1. Tag\n### 2. Push",
        "1. A\n2. B\n## Release steps\n### 1. Tag\nBy hand.\n### 2. Push\nBy hand.",
        "- [ ] A\n- [ ] B\n## Task 1 notes\nWhy.",
        "- [ ] 1. A\n- [ ] 2. B\n## Must not have\nGlobals.",
        "## Notes\nWhy.\n## Test plan\n- [ ] A\n- [ ] B",
    ],
)
def test_headings_that_only_divide_a_checklist_change_nothing(read, text):
    tasks, notes = read(text)
    assert [(task.prompt, task.needs) for task in tasks.values()] == [("A", ()), ("B", ())]
    assert notes.startswith("Read as a checklist.")


@pytest.mark.parametrize("above", ["# Export", "# Export\n## Tasks", "## To-do\n### Soon"])
def test_numbered_headings_after_a_checklist_do_not_replace_it(read, above):
    release = "## Release steps\n### 1. Tag\nSign it.\nPush it.\n### 2. Publish\nUpload it.\n"
    tasks, notes = read(f"{above}\n- [ ] A\n- [ ] B\n\n{release}")
    assert [task.prompt for task in tasks.values()] == ["A", "B"]
    assert "Passed over, being in no item" in notes


def test_numbered_headings_after_a_list_of_goals_are_the_tasks(read):
    changes = "## Changes\n### 1. Rows\nWrite them.\nQuote them.\n### 2. Command\nAdd it.\n"
    tasks, _ = read(f"# Export\n## Goals\n- [ ] Fast\n\n{changes}")
    assert needs(tasks) == {"1": "", "2": "1"}


def test_a_checklist_with_ids_and_phases_keeps_the_needs_that_it_states(read):
    tasks, _ = read("## Phase 1\n- [ ] T001 A\n- [ ] T002 B\n- [ ] T003 C\n  Depends on: T001")
    assert needs(tasks) == {"T001": "", "T002": "", "T003": "T001"}


def test_task_master(read):
    steps = [master(1, "done"), master(2, "pending", 1, "2.1", details="Quote commas.")]
    given = [master(1, "done"), master(2, "review", 1), master(4, "deferred")]
    given.append(master(3, subtasks=steps, testStrategy="Export a comma."))
    tasks, notes = read({"old": {"tasks": [master(1, "done")]}, "master": {"tasks": given}})
    assert needs(tasks) == {"2": "", "3": "2"}
    assert tasks["3"].done_when == ("Export a comma.",)
    assert "Quote commas." in tasks["3"].prompt
    assert "deferred: 4" in notes
    assert "tags old" in notes


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("## Changes\nEdit it.\n## Verification\n1. Start it", "checks the work"),
        ("## Design\n" + "Prose.\n" * 20 + "## Risks\n1. Late", "a small part of the file"),
        ("## Goals\n1. A\n## Risks\n1. B", "numbered lists start on lines 2, 4"),
        (OPENCODE.replace("] 2. ", "] 2-4. "), "line 7: cannot tell whether this item is a task"),
        (KIRO.replace("[ ] 3", "[\u23ed\ufe0f] 3"), "line 10: cannot tell whether .* means done"),
        (
            "## Changes\n### 1. A\n### 2. B\n## Phase 1: C\n## Phase 2: D",
            "whether '1. A' is a task",
        ),
        ("## Task 1: A\n## Task 1: B", "two tasks have the id '1'"),
        ("## Task 1: A\n## Step 2: B", "whether 'Step 2: B' is a task"),
        (SPEC_KIT + "- [ ] Tidy up", "line 11: cannot tell whether this item is a task"),
        (KIRO.replace("[ ] 1. ", "[x] 1. "), "1 is ticked, but its part 1.2 is not"),
        (OPENCODE.replace("None", "the rows"), "which task 'the rows'"),
        ({"a": {"tasks": [master(1)]}, "b": {"tasks": [master(1)]}}, "more than one tag"),
        ({"tasks": [master(1, "deferred"), master(2, "pending", 1)]}, "which is deferred"),
        ({"tasks": [master(1, "maybe")]}, "whether 'maybe' means done"),
    ],
)
def test_what_is_ambiguous_is_refused_and_the_planner_offered(read, content, said):
    with pytest.raises(UserError, match=f"{said}.*--goal-file"):
        read(content)
