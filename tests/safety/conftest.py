from tests.support.cli import cli  # noqa: F401
from tests.support.sandboxes import backend, need, no_backend  # noqa: F401
