"""Reads one guide's Markdown as Claude Code does: its comments go, and `@path` is an import."""

import re

_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\0#])*[^\s\0#.,;:)])")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_SCOPE = re.compile(r"---\n(?:(?!---).*\n)*?paths:")


def parse_guide(text: str) -> tuple[str, list[str]]:
    """Return the text without its block comments, and the paths that it imports outside code."""
    if "@" not in text and "<!--" not in text:
        return text.strip(), []
    from markdown_it import MarkdownIt  # slow to import

    lines, imports = text.split("\n"), list[str]()
    for block in reversed(MarkdownIt().parse(text)):
        if block.type == "html_block" and block.map and block.content.lstrip().startswith("<!--"):
            lines[slice(*block.map)] = _COMMENT.sub("", block.content).splitlines()
        prose = (one.content for one in block.children or () if one.type == "text")
        imports[:0] = [name.replace("\\ ", " ") for one in prose for name in _IMPORT.findall(one)]
    return "\n".join(lines).strip(), imports


def without_import(text: str, name: str) -> str:
    """Leave only the path. In a prompt, Claude Code would attach the file that `@path` names."""
    written = name.replace(" ", "\\ ")
    return re.sub(rf"(?<!\S)@(?={re.escape(written)}(?![\w/-]))", "", text)


def is_scoped(text: str) -> bool:
    """Whether a rule's front matter limits it to some paths."""
    return bool(_SCOPE.match(text))
