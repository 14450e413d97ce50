"""Proposes check and setup commands from a project's files, for projects that configure none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from braidwork.workspaces.detectors import node, others, python
from braidwork.workspaces.detectors.project import Project, Proposal, could_be_part
from braidwork.workspaces.manifests import MANIFESTS, matcher
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.python_env import PythonEnv


@dataclass(frozen=True)
class _Detector:
    detect: Callable[[Project], Proposal | None]
    manifests: tuple[str, ...]
    """The files that make a subfolder a part of its own."""
    covers_subfolders: bool = True


DETECTORS = (
    _Detector(python.detect, python.MANIFESTS_AND_DJANGO),
    _Detector(node.detect, (node.PACKAGE,)),
    _Detector(others.cargo, ("Cargo.toml",)),
    _Detector(others.go, ("go.mod",), covers_subfolders=False),
    _Detector(others.cmake, ("CMakeLists.txt",)),
    _Detector(others.jvm, ("pom.xml", *others.GRADLE)),
    _Detector(others.bundler, ("Gemfile",)),
)
_is_read = matcher([*MANIFESTS, *python.ALSO_READ, "yarn.lock"])


async def propose(repo: Repository, commit: str, part: str = "") -> Proposal:
    """Propose commands for each language and part that has tests.

    If nothing is found at the root, its Makefile is taken to test the parts.
    """
    files = set(await repo.files(commit))
    texts = {
        path: (await repo.read_file(commit, path) or b"").decode("utf-8-sig", errors="replace")
        for path in files
        if _is_read(path) and (could_be_part(path) or path in others.CMAKE_TESTS)
    }
    project = Project(files, texts, PythonEnv.find(repo.root, repo.git.env))
    found = [pair for detector in DETECTORS for pair in _by_folder(project, detector)]
    if part:  # only that subfolder's own commands, to be run in it
        return Proposal.of_all([proposal for folder, proposal in found if folder == part])
    whole = Proposal.of_all([proposal.inside(folder) for folder, proposal in found])
    if all(folder for folder, _ in found) and (make := others.make(project)):
        return make
    return whole


def _by_folder(project: Project, detector: _Detector) -> Iterator[tuple[str, Proposal]]:
    covered: list[str] = []
    for folder in ("", *project.parts(detector.manifests)):
        if folder.startswith(tuple(covered)):
            continue
        if proposal := detector.detect(project.part(folder)):
            yield folder, proposal
            if detector.covers_subfolders:
                covered.append(folder and f"{folder}/")
