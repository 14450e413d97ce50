"""What was released keeps working, and the manual says what there is."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import braidwork
from tests.release import surface
from tests.release.surface import DOCUMENTED, MANUAL, PAGES, ROOT

RECORD = Path(__file__).with_name("surface.txt")
UNDECIDED = (
    "These are new. To promise them, document them and run with --record-surface. Otherwise add a "
    "leading underscore, or list them in tests/release/internal.txt."
)


def test_nothing_public_goes_missing_or_is_added_unawares(cli, request):
    parts = (surface.python(), surface.command_line(), surface.plan_keys())
    offered = set().union(*parts, surface.json_fields(cli))
    recorded = set(RECORD.read_text().splitlines())
    assert sorted(recorded - offered) == [], "Programs depend on these."
    if request.config.getoption("--record-surface"):
        RECORD.write_text("".join(f"{line}\n" for line in sorted(offered)))
    else:
        assert sorted(offered - recorded) == [], UNDECIDED


def test_each_internal_name_exists():
    existing = set().union(*map(surface.subjects_of, surface.python_with_internals()))
    assert sorted(surface.INTERNAL - existing) == [], "Remove these from internal.txt."


def test_a_new_attribute_is_noticed_whether_or_not_the_manual_has_its_name(monkeypatch):
    before = surface.python()
    for name in ("unheard_of", "prompt", "_hidden"):
        monkeypatch.setattr(braidwork.Budget, name, None, raising=False)
    assert surface.python() - before == {"Budget.unheard_of", "Budget.prompt"}


def test_the_manual_has_every_public_name_attribute_and_parameter():
    from_dict = {f"ToolCall.{name}" for name in dir(dict)}
    words = {}
    for line in surface.python() - from_dict:
        if found := re.search(r"(\w+)(=\))?$", line.partition(" ")[0]):
            words[line] = found[1]
    assert [thing for thing, word in words.items() if word not in DOCUMENTED] == []


def test_the_manual_has_every_command_flag_and_key():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in surface.flags() if not re.search(rf"`{name}\b", page)] == []
    flags = {flag for its in surface.flags().values() for flag in its if flag.startswith("--")}
    as_settings = {flag: flag[2:].replace("-", "_") for flag in flags}
    assert [flag for flag, key in as_settings.items() if not {flag, key} & DOCUMENTED] == []
    fields = [line for line in RECORD.read_text().splitlines() if line.startswith("report: ")]
    keys = {re.split(r"[ .]", line)[-1] for line in (*surface.plan_keys(), *fields)}
    assert keys - DOCUMENTED == set()


def test_each_command_in_the_manual_exists_with_its_flags():
    flags = surface.flags()
    used = re.findall(r"(?:^|[`(])braidwork ([a-z]+)([^`#|\n]*)", surface.CODE_IN_MANUAL, re.M)
    assert len(used) > 20
    for command, rest in used:
        unquoted = re.sub(r'"[^"]*"', "", rest)
        assert set(re.findall(r"--[a-z-]+", unquoted)) <= {*flags[command], "--help"}, command


def test_the_manual_imports_only_what_is_public():
    examples = "\n".join(path.read_text() for path in ROOT.glob("examples/*.py"))
    modules = set(re.findall(r"(?:from|import) (braidwork(?:\.\w+)*)", MANUAL + examples))
    assert modules == {"braidwork", "braidwork.testing"}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"


def test_each_dependency_has_a_lower_bound_and_a_pin_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        one
        for name, its in project["optional-dependencies"].items()
        if name != "dev"
        for one in its
    ]
    text = (ROOT / "constraints.txt").read_text().replace("_", "-")
    pins = dict(re.findall(r"(?m)^([\w-]+)==([\w.]+)", text))
    for one in map(Requirement, project["dependencies"] + extras):
        assert one.extras or ">=" in str(one.specifier), one
        assert pins[one.name] in one.specifier, one
