"""The command that prints a script for shell completion."""

from typing import Literal

from braidwork.cli.app import build


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script with which a shell completes commands and options.

    Example: `source <(braidwork completion bash)`

    Args:
        shell: Which shell it is for.
    """
    print(build().generate_completion(shell=shell))
