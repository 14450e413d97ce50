"""Real git repositories for tests."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Repo:
    path: Path

    @classmethod
    def make(cls, path, files=None):
        repo = cls.empty(path)
        repo.commit(files or {"README.md": "hello\n"}, "Start")
        return repo

    @classmethod
    def empty(cls, path):
        path.mkdir(parents=True, exist_ok=True)
        repo = cls(path.resolve())
        repo.git("init", "-q", "-b", "main", "--template=")
        repo.git("config", "user.name", "Test User")
        repo.git("config", "user.email", "test@example.com")
        return repo

    def git(self, *args):
        ran = subprocess.run(["git", *map(str, args)], cwd=self.path, capture_output=True)
        assert ran.returncode == 0, ran.stderr
        return os.fsdecode(ran.stdout).removesuffix("\n")

    def write(self, files):
        """A file whose text is None is deleted."""
        for name, text in files.items():
            file = self.path / name
            if text is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(os.fsencode(text))

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def branch(self, name, files):
        """A branch from the current commit, with one commit of its own."""
        self.git("switch", "-q", "-c", name)
        commit = self.commit(files, f"Work on {name}")
        self.git("switch", "-q", "-")
        return commit

    def read(self, revision, path):
        return self.git("show", f"{revision}:{path}")

    def files(self, revision):
        return self.git("ls-tree", "-r", "-z", "--name-only", revision).split("\0")[:-1]

    def ref_lock(self, ref):
        """The file whose presence keeps a ref from moving."""
        tables = self.path / ".git/reftable"
        return tables / "tables.list.lock" if tables.exists() else self.path / f".git/{ref}.lock"

    def refs(self, prefix):
        return self.git("for-each-ref", "--format=%(refname)", prefix).split()
