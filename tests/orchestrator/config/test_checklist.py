import pytest

from braidwork import UserError
from braidwork.orchestrator.config.plan import read_plan

PLANNERS_PLAN = """\
# Add search

## Definition of done
- [ ] It is fast

1. A numbered remark

## TODOs

- [x] 1. Pick a library

- [ ] 2. **Write the index**

  **What to do**:
  - [ ] Tokenize
  - [x] Think

  ```
  - [ ] 9. Not a task
  Blocked by: 7
  ```

  - **Blocks**: 3, 4
  - **Blocked By**: Task 1 (needs 2 decisions)

- [ ] 3. Write the query parser

  **Parallelization**: Can Parallel: YES | Blocks: [4] | Blocked By: None (can start now)

## Last

- [ ] F1. Wire it up
  _depends on:_ T1-T3
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **saved):
        (tmp_path / "plan.md").write_text(text, **{"encoding": "utf-8", **saved})
        return read_plan(tmp_path / "plan.md")

    return read


def needs(plan):
    return {task.id: " ".join(task.needs) for task in plan.tasks}


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-16", "newline": "\r\n"}])
def test_a_planners_plan(read, saved):
    plan = read(PLANNERS_PLAN, **saved)
    assert (plan.goal, needs(plan)) == ("Add search", {"2": "", "3": "", "F1": "2 3"})
    assert plan.tasks[0].title == "Write the index"
    assert (
        "\n\n**What to do**:\n- [ ] Tokenize\n- [x] Think\n\n```\n- [ ] 9. Not"
        in plan.tasks[0].prompt
    )


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] A\n- [X] B\n- [ ] C\n- [ ] D\n  Blocked by: 1, 2, 3",
        "1. [ ] A\n1. [x] B\n1. [ ] C\n1. [ ] D (depends on: #1 and #3)",
        "1. A\n3. C\n4. D\n\n  - [ ] nested by too little\n\n  DEPENDS ON: 1 3 - they come 1st",
        "* [ ] Task 1: A\n* [ ] **3. C**\n* [ ] **Step 4** - D\n"
        "\t**Blocked by:**\n\t- 1\n\t- Task 3",
    ],
)
def test_lists_as_people_write_them(read, text):
    plan = read(text)
    assert needs(plan) == {"1": "", "3": "", "4": "1 3"}
    assert [task.title[0] for task in plan.tasks] == ["A", "C", "D"]


@pytest.mark.parametrize(
    "label",
    [
        "Blocked by: 1,\n   2",
        "Blocked by:\n   1, 2",
        "Blocked by:\n\n   - 1\n   - 2",
        "Blocked by: Task 1 Task 2",
        "Blocked by: 1 | Depends on: 2",
        "depends_on: [1, 2]",
        "Blocked by: 1, 2. Blocks: 4, 5",
        "Blocked by: 1, 2 - Blocks: 4, 5",
        "Depends on 1 and 2.",
        "Blocked by: 1, 2\n   It depends on 3 things.",
    ],
)
def test_no_need_is_lost(read, label):
    assert needs(read(f"1. A\n2. B\n3. C\n   {label}")) == {"1": "", "2": "", "3": "1 2"}


def test_a_word_that_looks_like_a_number_stays_in_the_title(read):
    plan = read("- [ ] S3 uploads\n\n## Then\n- [ ] 2.0 release notes\n- [ ] Docs")
    titles = {task.id: task.prompt for task in plan.tasks}
    assert titles == {"1": "S3 uploads", "2": "2.0 release notes", "3": "Docs"}
    assert needs(read("- [ ] T01 A\n- [ ] T02 B\n  Blocked by: T01")) == {"T01": "", "T02": "T01"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- [ ] A\n  Blocked by: the database", "line 2: cannot tell which task 'the database'"),
        ("- [ ] A\n- [ ] B\n\nBlocked by: 1", "line 4: these needs belong to no task"),
        ("- [ ] A\n  Blocked by: 7", "task '1' needs '7'"),
        ("1. A\n\n# Next\n\n1. B", "two tasks have the id '1'"),
        ("- [x] A", "every item is ticked"),
        ("- [ ] A\n- [~] B\n- [ ] C", r"line 2: cannot tell whether \[~\] means done"),
        ("1. A\n2. B\n3. C\n   Blocked by: 1 - schema, 2 - API", "needs from their reasons"),
        ("1. A\n2. B\n3. C\n   Blocked by: 1 then 2", "which task '1 then 2'"),
        ("1. A\n2. B\n   Blocked by: No. 1", "which task 'No. 1'"),
        ("1. [x] A\n# Next\n1. [ ] B\n2. [ ] C\n   Blocked by: 1", "two items have that id"),
        ("Just prose.", "there are no tasks"),
    ],
)
def test_what_is_unclear_is_refused(read, text, said):
    with pytest.raises(UserError, match=said):
        read(text)
