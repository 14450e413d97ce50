"""What the code offers to programs, in the format of `surface.txt`: one line for each thing."""

import dataclasses
import inspect
import json
import re
import typing
from pathlib import Path

import braidwork
import braidwork.testing
from braidwork import events
from braidwork.cli.app import COMMANDS, build, name_of
from braidwork.core.traces.records import record
from braidwork.orchestrator.config.plan import Plan, PlanTask
from braidwork.patterns.worktree import Merged
from braidwork.workspaces.merging.landing import Landing

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES if page.stem != "architecture")
CODE_IN_MANUAL = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))
DOCUMENTED = set(re.findall(r"--[a-z-]+|-[A-Za-z]\b|\w+", CODE_IN_MANUAL))
INTERNAL = set(re.findall(r"^[^#\s].*", Path(__file__).with_name("internal.txt").read_text(), re.M))


def public_objects():
    found = {name: getattr(braidwork, name) for name in braidwork.__all__}
    for module in (events, braidwork.testing):
        prefix = module.__name__.rpartition(".")[2]
        found |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return found


def parameters_of(value):
    """With the keys of `**options` as parameters of their own."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # a module, or a class with a built-in constructor
        return
    for one in parameters:
        if typing.get_origin(one.annotation) is typing.Unpack:
            for key in typing.get_args(one.annotation)[0].__annotations__:
                yield inspect.Parameter(key, one.KEYWORD_ONLY, default=None)
        elif one.name != "self" and not one.name.startswith("_"):
            yield one


def python():
    """The Python API, without what `internal.txt` lists."""
    return {line for line in python_with_internals() if not subjects_of(line) & INTERNAL}


def subjects_of(line):
    """What a line describes: `Task.text`, or both `Trace.events` and `Trace.events(after)`."""
    if found := re.match(r"(.+)\(\**(\w+)=?\)", line):
        return {found[1], f"{found[1]}({found[2]})"}
    return {line}


def python_with_internals():
    handed_out = {"worktree().output": Merged, "worktree().output.landings[]": Landing}
    for name, value in (public_objects() | handed_out).items():
        yield name
        made_by_us = (
            *handed_out,
            "Context",
            "Live",
            "Model",
            "Progress",
            "Report",
            "Run",
            "Tool",
            "Worker",
        )
        if name not in made_by_us and "events." not in name:
            yield from _signature(name, value)
        for member in _members(value) if inspect.isclass(value) else ():
            yield f"{name}.{member}"
            method = getattr(value, member, None)
            if inspect.isfunction(method) or inspect.ismethod(method):
                yield from _signature(f"{name}.{member}", method)


def _members(cls):
    """Every attribute and method whose name has no leading underscore."""
    names = set(dir(cls)) - set(dir(Exception)) | set(getattr(cls, "__annotations__", ()))
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    names |= set(re.findall(r"self\.(\w+)(?:: [^=\n]+)? =", inspect.getsource(cls)))
    return [name for name in names if not name.startswith("_")]


def _signature(name, value):
    for place, one in enumerate(parameters_of(value)):
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD):
            yield f"{name}({one.name}) is argument {place + 1}"
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY):
            yield f"{name}({one.name}=)"
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"{name}({one.replace(annotation=one.empty)})"
        if one.default is not one.empty:
            yield f"{name}({one.name}) may be left out"


def flags():
    """By command."""
    names = [name_of(place) for group in COMMANDS.values() for place in group]
    app = build(names)

    def of(name):
        arguments = app[name].assemble_argument_collection(default_parameter=app.default_parameter)
        return [flag for one in arguments for flag in one.names if flag != "*"]

    return {name: of(name) for name in names}


def command_line():
    for command, its in flags().items():
        yield f"braidwork {command}"
        yield from (f"braidwork {command} {flag}" for flag in its)


def plan_keys():
    yield from (f"plan: {key}" for key in Plan.model_fields)
    yield from (f"plan: tasks[].{key}" for key in PlanTask.model_fields)


def json_fields(cli):
    """As real commands print them."""
    (folder := cli.scratch / "demo").mkdir()
    yield from _paths("report: ", cli("demo", "-C", folder, "--json").json)
    traced = cli("trace", "-C", next(folder.glob("**/.git")).parent, "--json").out.splitlines()
    span, call = events.Span("", "", None, "", None), {"name": "bash", "arguments": {}}
    rare = [record(events.Notice(span, "")), record(events.ApprovalAsked(span, call))]
    for event in (*map(json.loads, traced), *rare):
        yield from _paths(f"trace {event['type']}: ", event)
    cli.run({"a": "echo a > a"})
    cli.repo.branch("b", {"b": ""})
    for words in ("merge b --dry-run", "review", "accept", "discard", "clean", "doctor"):
        printed = _paths("", cli(*words.split(), "--json").json)
        yield from (f"{words}: {path}" for path in printed)


def _paths(prefix, value):
    for item in value if isinstance(value, list) else ():
        yield from _paths(f"{prefix[:-1]}[].", item)
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield prefix + key
        yield from _paths(f"{prefix}{key}.", inner)
