"""Where text goes that is too long to hand to a model whole."""

from hashlib import sha256
from typing import Protocol

from braidwork.core.text import utf8


class Store(Protocol):
    def put(self, text: str) -> str:
        """Keep a text, and give a short key for it."""

    def get(self, key: str) -> str:
        """Raises KeyError for a key that `put` did not give."""


class MemoryStore:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    def put(self, text: str) -> str:
        # Not a counter: a key from an earlier run of a conversation must not find another text.
        key = sha256(utf8(text)).hexdigest()[:12]
        self.texts[key] = text
        return key

    def get(self, key: str) -> str:
        return self.texts[key]
