"""Try braidwork's proposed check and setup on real projects, and print a table row for each.

In a copy of each clone, `braidwork merge` gets two branches that edit one source file, and neither
--check nor --setup. One adds a comment, and must land. The other has a planted bug, and must be
held by the check. The exit code is 0 if both outcomes are right in every clone.

The bug is chosen from the project's files alone, before braidwork runs. This script fetches
nothing, but the setup installs the project's dependencies, and the check runs its code.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LANGUAGES = {
    "Python": ".py",
    "JavaScript": ".js .mjs .cjs .jsx",
    "TypeScript": ".ts .mts .tsx",
    "Go": ".go",
    "Rust": ".rs",
    "C": ".c .h",
    "C++": ".cc .cpp .cxx .hpp",
    "Ruby": ".rb",
    "Java": ".java",
    "Kotlin": ".kt",
}
LANGUAGE = {suffix: name for name, suffixes in LANGUAGES.items() for suffix in suffixes.split()}
TEST = re.compile(r"(?i)(^|[/_.-])(tests?|specs?|testing|unittests?)([/_.-]|$)|tests?\.\w+$")
NOT_SOURCE = re.compile(
    r"(?i)(^|/)(\.[^/]*|bench\w*|demos?|dist|docs?|examples?|extern\w*|fuzz\w*|migrations|samples?"
    r"|scripts|third.?party|tools|vendor|(setup|manage)\.py|[^/]*\.(d|min|conf|config)\.\w+)(/|$)"
)
INLINE_TESTS = "#[cfg(test)]\nmod "
COMMENT = re.compile(r"\s*(#|//|/?\*|>>>)")
CONDITION = re.compile(r"\b(if|elif|elsif|unless|return)\b")
EQUALITY = re.compile(r"(?<= )[=!]==?(?= )")
RETURNED = re.compile(r"(?<=\breturn )[^;{(\[\n]+(\([^()]*\))?(?=;?$)")
NOTHING = {"Python": "None", "Ruby": "nil", "JavaScript": "null", "TypeScript": "null"}


def invert(line, language):
    """Swap == and !=. The types stay as they are."""
    return EQUALITY.sub(lambda sign: {"=": "!", "!": "="}[sign[0][0]] + sign[0][1:], line)


def invert_conditions(line, language):
    """Leave loops alone, since a bug that hangs would show nothing about the tests."""
    return invert(line, language) if CONDITION.search(line) else line


def return_nothing(line, language):
    return RETURNED.sub(NOTHING[language], line) if language in NOTHING else line


def mutate(text, language, change):
    """Return the text with the change made on every line of code, and the number of lines."""
    code, mark, tests = text.partition(INLINE_TESTS)
    old = code.split("\n")
    new = [line if COMMENT.match(line) else change(line, language) for line in old]
    return "\n".join(new) + mark + tests, sum(a != b for a, b in zip(old, new, strict=True))


def words(text):
    return set(re.findall(r"[A-Za-z_]\w{3,}", text))


def plant(texts):
    """Choose the file with the most lines to change, weighted by the words it shares with tests."""
    tests = (t if TEST.search(path) else t.partition(INLINE_TESTS)[2] for path, t in texts.items())
    tested = words("\n".join(tests))
    for change in (invert_conditions, return_nothing, invert):
        bugs = {path: mutate(texts[path], language_of(path), change) for path in sources(texts)}
        scores = {path: bugs[path][1] * len(words(texts[path]) & tested) for path in bugs}
        if any(scores.values()):
            path = max(sorted(scores), key=scores.get)
            return path, bugs[path][0]
    return None


def plant_widely(texts):
    """Make both kinds of bug in every source file."""
    for path in sources(texts):
        text = texts[path]
        for change in (invert_conditions, return_nothing):
            text, _ = mutate(text, language_of(path), change)
        yield path, text


def sources(texts):
    return [path for path in texts if not (TEST.search(path) or NOT_SOURCE.search(path))]


def language_of(path):
    return LANGUAGE.get(Path(path).suffix)


def git(folder, *args):
    identity = ["-c", "user.name=braidwork", "-c", "user.email=braidwork@localhost"]
    ran = subprocess.run(["git", *identity, *args], cwd=folder, capture_output=True)
    if ran.returncode:
        sys.exit(f"git {' '.join(args)}: {os.fsdecode(ran.stderr).strip()}")
    return os.fsdecode(ran.stdout).strip()


def make_branches(repo, wide):
    """Make the branches `sound` and `bug`, and return the file that they edit, if there is one."""
    files = [repo / path for path in git(repo, "ls-files", "-z").split("\0") if language_of(path)]
    texts = {
        str(file.relative_to(repo)): os.fsdecode(file.read_bytes())
        for file in files
        if file.is_file() and not file.is_symlink()
    }
    if not (planted := plant(texts)):
        return None
    path, bug = planted
    mark = "#" if language_of(path) in ("Python", "Ruby") else "//"
    comment = "/* {} */" if language_of(path) == "C" else mark + " {}"
    gap = "\n\n" if language_of(path) == "Python" else "\n"
    sound = texts[path] + gap + comment.format("This comment changes nothing.") + "\n"
    bugs = dict(plant_widely(texts)) if wide else {}
    for branch, edits in {"sound": {path: sound}, "bug": bugs | {path: bug}}.items():
        git(repo, "checkout", "-q", "-b", branch, "trial")
        for name, text in edits.items():
            (repo / name).write_bytes(os.fsencode(text))
        git(repo, "commit", "-qam", f"Edit {path}")
    git(repo, "checkout", "-q", "trial")
    return path


def judge(report):
    """Return whether both outcomes are right, and the words for the table."""
    tasks = {task["id"]: task for task in report.get("tasks", [])}
    if not report.get("check_command"):
        return False, "No check"
    sound, bug = tasks["sound"], tasks["bug"]
    if sound["status"] != "merged":
        return False, "The sound branch did not land"
    if bug["status"] != "check_failed":
        return False, f"The bug was not held by the check ({bug['status']})"
    failing = len(bug["failing_tests"])
    return True, f"Right ({failing} failed)" if failing else "Right"


def try_clone(clone, logs, wide):
    with tempfile.TemporaryDirectory() as scratch:
        repo = Path(scratch, "project")
        git(scratch, "clone", "-q", str(clone), str(repo))
        git(repo, "checkout", "-q", "-B", "trial")
        commit, path = git(repo, "rev-parse", "--short=7", "HEAD"), make_branches(repo, wide)
        if not path:
            return False, [clone.name, commit, "", "", "No place for a bug"]
        # An active environment would be taken for the project's own.
        env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        braidwork = [sys.executable, "-m", "braidwork"]
        merge = [*braidwork, "merge", "sound", "bug", "--yes", "--json"]
        ran = subprocess.run(merge, cwd=repo, env=env, capture_output=True, text=True)
        subprocess.run([*braidwork, "clean"], cwd=repo, env=env, capture_output=True)
        if logs:
            diff = git(repo, "diff", "trial", "bug")
            (logs / f"{clone.name}.json").write_text(ran.stdout)
            (logs / f"{clone.name}.log").write_bytes(os.fsencode(f"{ran.stderr}\n{diff}\n"))
    report = json.loads(ran.stdout or "{}")
    right, result = judge(report)
    check = (
        f"`{report['check_command']}`".replace("|", r"\|") if report.get("check_command") else ""
    )
    return right, [clone.name, commit, language_of(path), check, result]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, help="each is tried at its HEAD")
    parser.add_argument("--logs", type=Path, help="a folder for each report, output and bug")
    parser.add_argument(
        "--wide", action="store_true", help="plant bugs in every source file, for sparse tests"
    )
    options = parser.parse_args()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    wrong = 0
    for clone in options.clones:
        if not clone.is_dir():
            sys.exit(f"There is no folder {clone}. Give the path of a local clone.")
        right, cells = try_clone(clone.resolve(), options.logs, options.wide)
        print(f"| {' | '.join(cells)} |", flush=True)
        wrong += not right
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
