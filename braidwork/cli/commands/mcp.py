"""The `mcp` command."""

import sys

from braidwork.cli.confirm import AtTerminal
from braidwork.cli.options import COMMON, FLAGS, Common, Flags
from braidwork.cli.terminal.console import show
from braidwork.orchestrator.config import trust
from braidwork.orchestrator.config.settings import resolve_settings


async def mcp(*, flags: Flags = FLAGS, common: Common = COMMON) -> None:
    """Serve MCP on stdio, so that your own Claude Code or Codex can plan and steer runs.

    At a terminal, it only asks you to confirm the commands in the repository's braidwork.toml.

    Example: `braidwork mcp --check "make test"`, after `claude mcp add braidwork --`
    """
    repo = await common.repository()
    if not sys.stdin.isatty():
        from braidwork.cli.mcp_server import serve  # the SDK is slow to import

        await serve(repo, flags.settings())
        return
    commands = trust.unconfirmed(
        repo, resolve_settings(repo.root, flags.settings(), folder=repo.folder)
    )
    if commands and await AtTerminal(asking=True).confirm_commands(commands):
        trust.confirm(repo, commands)
    show("Nothing is left to confirm. Give your agent `braidwork mcp` as an MCP server on stdio.")
