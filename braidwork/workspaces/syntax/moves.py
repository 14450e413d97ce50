"""Carries one side's edit to the place where the other side wrapped or moved the code.

The edit is made in the mover's text and in the base. Then it is no longer an edit, and the merge
starts again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from braidwork.workspaces.syntax.align import pair_children
from braidwork.workspaces.syntax.changes import Change, changes, pieces
from braidwork.workspaces.syntax.facts import Verb, only
from braidwork.workspaces.syntax.tree import WORD, CannotMerge, Child, Node, Role

Run = Sequence[Node]
"""Consecutive siblings."""

# Short code recurs by chance, so it takes more words to recognise code that went farther.
_WRAPPED_WORDS = 2
_MOVED_WORDS = 5


class Carried(Exception):
    """An edit was carried over, and the merge must start again with these versions."""

    def __init__(self, base: Node, ours: Node, theirs: Node) -> None:
        self.files = base, ours, theirs


@dataclass(frozen=True)
class Carrier:
    parse: Callable[[bytes], Node]
    base: Node
    editor: Node
    mover: Node
    editor_is_ours: bool

    def carry_change(
        self, change: Change, old: Sequence[Child], near: tuple[Node, Node] | None
    ) -> None:
        """Raise `Carried` if the code around a change to `old` is found in the mover's version.

        `near` has the base's and the mover's version of the node to look in first.
        """
        if change.is_inside:
            before, after = change.removed[0].node, change.added[0].node
            self.carry([before], [after], near)
            if before.kind == after.kind and before.body and after.body:
                inner, edited = before.body.children, after.body.children
                for part in changes(inner, edited, pair_children(inner, edited))[:1]:
                    self.carry_change(part, inner, None)
        elif change.added and change.start > 0 and change.end < len(old):
            # At the edge of what moved, a new statement could as well stay behind.
            around = [child.node for child in old[change.start - 1 : change.end + 1]]
            if Role.STATEMENT in change.roles:
                first, last = around[0], around[-1]
                added = [child.node for child in change.added]
                for run in find(self.editor, [first, *added, last]):
                    if run[1].start == added[0].start:
                        self.carry(around, run, near)

    def carry(self, old: Run, new: Run, near: tuple[Node, Node] | None) -> None:
        if not self._is_portable(old, new):
            return
        words = sum(len(WORD.findall(node.text)) for node in old)
        places = [near] if near and words >= _WRAPPED_WORDS else []
        if words >= _MOVED_WORDS:
            places.append((self.base, self.mover))
        for source, place in places:
            copies = list(find(place, old))
            if len(copies) == 1 and len(list(find(source, old))) <= 1:
                # If the mover sets a variable in more places, each of them may need the edit.
                was_copied = _writes(place, old) > _writes(source, old)
                if copies[0][0].role is old[0].role and not was_copied:
                    self.replace(old, new, copies[0], self._text(new))
                return

    def replace(self, old: Run, new: Run, copy: Run, text: bytes) -> None:
        """Put the editor's `new` in place of `old`, and `text` in place of the mover's `copy`."""
        indent = _indent(self.editor, new)
        base = self.parse(_splice(self.base, old, self._text(new), indent))
        mover = self.parse(_splice(self.mover, copy, text, indent))
        # A new indent can change a string, and a new operand can regroup an expression.
        for file in (base, mover) if text == self._text(new) else (base,):
            if not any(find(file, new)):
                raise CannotMerge("the edit reads differently where the code now is")
        sides = (self.editor, mover) if self.editor_is_ours else (mover, self.editor)
        raise Carried(base, *sides)

    def _text(self, run: Run) -> bytes:
        return self.editor.text[run[0].start : run[-1].end]

    def _is_portable(self, old: Run, new: Run) -> bool:
        """Check that an edit means the same wherever the code is."""
        if old[0].role is Role.POSITIONAL and len(old) == 1:
            # `f(price)` for `price`, against `net_price`, may be one fix made twice.
            return old[0] not in pieces(old[0], new[0])[0] and not has_statements(old[0])
        before, after = (
            sum(f.function < n.start for n in run for f in only(n.facts, Verb.EXITS))
            for run in (old, new)
        )
        return after <= before


def _writes(root: Node, run: Run) -> int:
    """Count the places below `root` that set what the run's statements assign to."""
    targets = {node.name for node in run if node.role is Role.STATEMENT}
    return sum(write.name in targets for write in only(root.facts, Verb.WRITES))


def has_statements(node: Node) -> bool:
    return node.body is not None and any(c.role is Role.STATEMENT for c in node.body.children)


def find(root: Node, wanted: Run) -> Iterator[Run]:
    """Find the runs below `root` that differ from `wanted` at most in their layout."""
    nodes = [child.node for child in root.body.children] if root.body else []
    for index, node in enumerate(nodes):
        run = nodes[index : index + len(wanted)]
        if len(run) == len(wanted) and all(map(Node.reads_as, run, wanted)):
            yield run
        elif wanted[0].squeezed in node.squeezed:
            yield from find(node, wanted)


def _indent(file: Node, run: Run) -> bytes:
    line = file.text[file.text.rfind(b"\n", 0, run[0].start) + 1 : run[0].start]
    return line[: len(line) - len(line.lstrip())]


def _splice(file: Node, run: Run, text: bytes, old_indent: bytes) -> bytes:
    new_indent = b"\n" + _indent(file, run)
    text = re.sub(rb"\n%b(?=[ \t]*\S)" % old_indent, lambda _: new_indent, text)
    return file.text[: run[0].start] + text + file.text[run[-1].end :]
