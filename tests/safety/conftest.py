from tests.support.sandboxes import backend, need, no_backend  # noqa: F401
