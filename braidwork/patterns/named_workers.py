"""Workers that a pattern refers to by name."""

from collections.abc import Mapping, Sequence

from braidwork.core.worker import Worker, require_worker


class NamedWorkers(dict[str, Worker]):
    def __init__(self, workers: Sequence[Worker] | Mapping[str, Worker]) -> None:
        if not isinstance(workers, Sequence | Mapping) or not workers:
            raise TypeError(f"Pass a list of workers, or a dict of them by name, not {workers!r}.")
        for worker in workers.values() if isinstance(workers, Mapping) else workers:
            require_worker(worker)
        super().__init__(workers if isinstance(workers, Mapping) else {w.name: w for w in workers})
        if len(self) < len(workers):
            raise ValueError("Two workers have one name. Pass a dict to give them others.")

    def require(self, name: object) -> str:
        if not (isinstance(name, str) and name in self):
            raise ValueError(f"{name!r} is not a worker's name. The names: {', '.join(self)}.")
        return name
