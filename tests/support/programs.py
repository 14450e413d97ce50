import os
import shutil

import pytest


def require(program):
    """The path of an outside program. Without it the test is skipped, but never in CI."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
