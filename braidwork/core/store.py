"""Where text goes that is too long to hand to a model whole."""

from typing import Protocol


class Store(Protocol):
    def put(self, text: str) -> str:
        """Keep a text, and give a short key for it."""

    def get(self, key: str) -> str:
        """Raises KeyError for a key that `put` did not give."""


class MemoryStore:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    def put(self, text: str) -> str:
        key = f"text-{len(self.texts) + 1}"
        self.texts[key] = text
        return key

    def get(self, key: str) -> str:
        return self.texts[key]
