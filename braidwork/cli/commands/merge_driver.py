"""The command that gives plain git the syntax-aware merge."""

import subprocess
import sys
from pathlib import Path

from braidwork.cli.terminal.console import Exit
from braidwork.core.errors import UserError
from braidwork.workspaces.merging.lock_files import is_lock_file
from braidwork.workspaces.syntax import CannotMerge, merge_file

_MOST_CONFLICTS = 127  # `git merge-file` exits with their number, and with more for an error.


def merge_driver(
    base: Path,
    ours: Path,
    theirs: Path,
    path: str,
    /,
    *,
    marker_size: int = 7,
    plausible: bool = False,
) -> Exit:
    """Merge one file by rule, as a merge driver for git.

    Example: `braidwork merge-driver -- %O %A %B %P`, as git's setting `merge.braidwork.driver`,
    with the line `* merge=braidwork` in `.gitattributes`

    Args:
        base: The common ancestor's version.
        ours: The current version. It is replaced by the result, with any conflict markers.
        theirs: The other branch's version.
        path: The file's name in the repository, which tells its language.
        marker_size: The length of conflict markers.
        plausible: Also make the merges that are only plausible. Run your tests afterwards.
    """
    for file in (base, ours, theirs):
        if not file.is_file():
            hint = "Git gives the three versions as `%O %A %B`, and the file's name as `%P`."
            raise UserError(f"There is no file {file}.", hint=hint)
    labels = ["-L", "ours", "-L", "base", "-L", "theirs", f"--marker-size={marker_size}"]
    by_line = subprocess.run(
        ["git", "merge-file", "--stdout", *labels, "--", ours, base, theirs], stdout=subprocess.PIPE
    )
    if not 0 <= by_line.returncode <= _MOST_CONFLICTS:
        return Exit.NOT_DONE  # Git has said why, as for a binary file. Our version stays.
    text, status = by_line.stdout, Exit.DONE
    if by_line.returncode:
        try:
            text, note = _by_rule(
                path, [file.read_bytes() for file in (base, ours, theirs)], plausible
            )
        except CannotMerge as reason:
            status, note = Exit.NOT_DONE, f"stays a conflict: {reason}"
        print(f"braidwork: {path} {note}.", file=sys.stderr)
    ours.write_bytes(text)
    return status


def _by_rule(path: str, versions: list[bytes], plausible: bool) -> tuple[bytes, str]:
    if is_lock_file(path):
        raise CannotMerge("a lock file should be made again by its own tool")
    merged = merge_file(path, *versions)
    if not merged.doubts:
        return merged.text, "was merged by rule"
    doubts = "; ".join(merged.doubts)
    if not plausible:
        raise CannotMerge(f"{doubts}. The driver's `--plausible` would merge it")
    return merged.text, f"was merged by rule, but test it: {doubts}"
