"""What ordinary projects do works in a slot, or the cause is named."""

import io
import json
import subprocess
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.support.programs import require

INSTALL_HOOK = "cp README.md .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit"


def test_setup_may_install_hooks_and_nothing_of_it_lasts(cli, repo, backend):
    config = (repo.path / ".git/config").read_bytes()
    setup = 'touch "$(git rev-parse --git-path hooks)/pre-push" && git config core.hooksPath .hooks'
    setup = f"{INSTALL_HOOK} && git diff --exit-code HEAD && {setup}"
    unset = "! git config core.hooksPath && ! git config a.b c"
    ran = cli.run({"a": f"{unset} && touch a"}, setup=setup, check=unset)
    assert ran.statuses == {"a": "merged"}
    assert (repo.path / ".git/config").read_bytes() == config
    assert not {"pre-push", "pre-commit"} & {f.name for f in repo.path.glob(".git/hooks/*")}


def test_setup_may_fetch_a_submodule(cli, repo, backend, tmp_path):
    repo.git("clone", "-q", ".", str(tmp_path / "library"))
    modules = f'[submodule "lib"]\npath = lib\nurl = {tmp_path}/library\n'
    repo.commit({".gitmodules": modules})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD~')},lib")
    repo.git("commit", "-qm", "Add a submodule")
    setup = "git -c protocol.file.allow=always submodule update --init"
    task = "git -C lib log -1 && cp lib/README.md a"
    ran = cli.run({"a": task}, setup=setup, check="test -e lib/README.md")
    assert (ran.statuses, ran.tasks["a"]["files"]) == ({"a": "merged"}, ["a"])


def test_without_a_sandbox_a_literal_hooks_folder_is_named_as_the_cause(cli, repo):
    ran = cli.run({"a": "touch a"}, setup=INSTALL_HOOK, check="true")
    assert "`git rev-parse --git-path hooks`" in ran.json["reason"]


def test_git_crypt(cli, repo, backend):
    subprocess.run([require("git-crypt"), "init"], cwd=repo.path, check=True)
    repo.commit({".gitattributes": "private filter=git-crypt\n", "private": "plain\n"})
    ran = cli.run({"a": "echo more >> private && git add private"}, check="grep plain private")
    assert ran.statuses == {"a": "merged"}
    blob = f"{ran.json['head']}:private"
    assert repo.git("cat-file", "--filters", blob) == "plain\nmore"
    assert int(repo.git("cat-file", "-s", blob)) > len("plain\nmore\n")  # it has a header


def test_history_in_a_blobless_clone(cli, repo, backend, tmp_path):
    repo.commit({"notes": "first words\n"})
    repo.commit({"notes": "second words\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "blobless"
    repo.git("clone", "-q", "--filter=blob:none", repo.path.as_uri(), str(clone))
    assert "?" in repo.git("-C", str(clone), "rev-list", "--objects", "--missing=print", "HEAD")
    # The restored file's blob is then only in the slot's own git directory.
    task = "git log -p notes | grep first && git blame notes && git checkout HEAD~ notes"
    ran = cli.run({"a": task}, "-C", clone, check="git show HEAD:notes")
    assert ran.statuses == {"a": "merged"}
    assert repo.git("-C", str(clone), "show", f"{ran.json['head']}:notes") == "first words"


def test_links_among_included_files_lead_to_the_slots_own_files(cli, repo, backend, tmp_path):
    repo.commit({".worktreeinclude": "deps/\n", ".gitignore": "deps\nlocal\n", "src/a": "old"})
    repo.write({"deps/tool/run.sh": 'cat "$(dirname "$(realpath "$0")")/data"', "local/b": "b"})
    repo.write({"deps/tool/data": "data"})
    (tmp_path / "outside").write_text("outside")
    links = {
        "bin": "tool/run.sh",
        "relative": "../src",
        "absolute": repo.path / "src",
        "not-included": "../local",
        "outside": tmp_path / "outside",
        "dangling": "nowhere",
        "loop": "loop",
    }
    for name, target in links.items():
        (repo.path / "deps" / name).symlink_to(target)
    task = """set -e; printf new > src/a; cd deps; test -L dangling; printf ' edited' >> outside
        sh bin; cat relative/a absolute/a not-included/b outside"""
    task = cli.run({"a": task}).tasks["a"]
    assert (task["summary"], task["files"]) == ("datanewnewboutside edited", ["src/a"])
    assert (tmp_path / "outside").read_text() == "outside"


@pytest.fixture
def registry(tmp_path):
    """An npm registry on loopback whose pnpm 9.0.0 prints a word."""
    (folder := tmp_path / "registry/pnpm/-").mkdir(parents=True)
    with tarfile.open(folder / "pnpm-9.0.0.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/bin/pnpm.cjs")
        entry.size = len(script := b"console.log('pinned')")
        archive.addfile(entry, io.BytesIO(script))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "registry")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        release = {"dist": {"tarball": f"{url}/pnpm/-/pnpm-9.0.0.tgz"}}
        (folder.parent / "9.0.0").write_text(json.dumps(release))
        threading.Thread(target=server.serve_forever).start()
        yield url
        server.shutdown()


def test_corepack_downloads_the_pinned_package_manager(cli, repo, backend, registry, monkeypatch):
    require("corepack")
    monkeypatch.setenv("COREPACK_NPM_REGISTRY", registry)
    monkeypatch.setenv("COREPACK_INTEGRITY_KEYS", "0")  # this registry signs nothing
    monkeypatch.setenv("COREPACK_DEFAULT_TO_LATEST", "0")
    repo.commit({"package.json": json.dumps({"packageManager": "pnpm@9.0.0"})})
    assert cli.run({"a": "corepack pnpm test"}).tasks["a"]["summary"].endswith("pinned")


def test_pnpm_may_install_the_pinned_version_of_itself(cli, repo, backend, monkeypatch):
    """pnpm runs only a signed release, so the test ends where pnpm asks the registry for it."""
    require("pnpm")
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("npm_config_registry", "http://127.0.0.1:9")
    repo.commit({"package.json": json.dumps({"packageManager": "pnpm@9.0.0"})})
    task = cli.run({"a": "pnpm test"}).tasks["a"]
    assert "ERR_PNPM_NO_OFFLINE_META" in task["summary"] + task["reason"]


@pytest.mark.parametrize("step", ["setup", "check"])
def test_a_dependency_beside_the_repository_is_named_as_the_cause(cli, repo, step):
    (repo.path.parent / "shared").mkdir()
    repo.commit({"a/go.mod": "replace x => ../../shared\nreplace y => ../b\n", "b/go.mod": ""})
    ran = cli.run({"a": "touch x"}, **{"check": "true", step: "false"})
    assert ran.json["reason"].count("depends on ../../shared (in a/go.mod), outside") == 1
