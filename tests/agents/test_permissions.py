import subprocess

import pytest

from braidwork.agents.permissions import Permissions

PUSHES = [
    "git -C . push",
    "git -c a=b --no-pager --git-dir .git push origin",
    "\"git\" 'push'",
    "gi\\\nt p\\ush",
    "./bin/git push",
    "X=1 git push",
    "git >/dev/null 2>&1 push",
    "true && git 2>log push",
    "timeout -k 5 30 git push",
    "timeout --signal=KILL 30s env -u A X=1 nice -n 5 nohup git -C . push",
    "command git push",
    "exec git push",
    "time -p git push",
    "time { git push; }",
    "! git push",
    "stdbuf -o L git push",
    "env -S 'git push'",
    "echo origin | xargs -n1 git push",
    "echo push | xargs git",
    "echo push | xargs -I{} git {}",
    "echo push | xargs -I% git %",
    "git {push,origin}",
    "function f { git push; }; f",
    "echo . | xargs -I {} sh -c 'git -C {} push'",
    "find . -maxdepth 0 -exec true \\; -exec git -C {} push \\;",
    "sh -c 'git push'",
    "bash -euo pipefail -c -- 'cd . && sh -c \"git push\"'",
    "sh -c '\"$@\"' sh git push",
    "eval git push",
    'eval "$(echo git push)"',
    "trap 'git push' EXIT",
    "(cd . && git push) | cat",
    "true | true | true\ngit push > log",
    "true\n\\git push",
    "true # it's\ngit push # it's",
    'echo "$(git push)"',
    "echo `true` `git push`",
    "echo `echo \\`git push\\``",
    "echo ${x:-`git push`}",
    "cat <(git push)",
    "x=$(git push)",
    '[ -z "$(git push)" ]',
    "for r in a b; do git push $r; done",
    "until git push; do :; done",
    "case a in a) git push;; esac",
    'retry() { "$@"; }; retry git push',
    'g() { git "$@"; }; g push',
    "c='git push'; $c",
    "$(which git) push",
    "sh <<EOF\ngit push\nEOF",
    "bash -s <<-'EOF'\n\tgit -C . push\n\tEOF",
    "cat <<EOF | sh\ngit push\nEOF",
    "cat <<EOF\n  $(git push)\nEOF",
    "cat <<EOF\nit's `git push`\nEOF",
    "cat <<EOF; git push\nx\nEOF",
    "cat <<EOF\n EOF\n'\nEOF\ngit push # '",
    "bash <<< 'git push'",
    "printf 'true\\ngit push\\n' | sh",
    "source <(echo git push)",
    "git push\nif (",
]
MENTIONS = [
    "echo git push",
    "echo sh -c 'git push'",
    'git commit -m "push"',
    "git commit -m \"$(cat <<'EOF'\nDon't (ever)\ngit push\nEOF\n)\"",
    "git log --grep push",
    "git --no-pager log --grep push",
    "git -C push status",
    "git stash push",
    "git --no-pager stash push",
    "timeout 5 echo git push",
    "env -i echo git push",
    "command -v git push",
    "echo a | xargs -0 echo git push",
    "grep -c 'git push' /dev/null",
    "find . -name git -o -name push",
    "true # git push",
    "echo '$(git push)' \"\\$(git push)\"",
    'echo "$HOME" git push',
    "for word in git push; do echo $word; done",
    "cat > notes <<EOF\ngit push\nEOF",
    "cat <<'EOF'\n$(git push) `git push`\nEOF",
    "sh -c 'echo git push'",
    "echo $((1 + 2)) git push",
    "git status\nif (",
]


@pytest.mark.parametrize("script", PUSHES + MENTIONS)
def test_a_rule_applies_exactly_when_a_real_shell_would_run_the_command(script, tmp_path):
    (tmp_path / "bin").mkdir()
    (git := tmp_path / "bin/git").write_text(
        "#!/bin/sh\n"
        "while :; do case $1 in -[Cc]|--git-dir) shift 2;; -*) shift;; *) break;; esac; done\n"
        f'[ "$1" != push ] || : > {tmp_path}/pushed\n'
    )
    git.chmod(0o755)
    env = {"PATH": f"{git.parent}:/usr/bin:/bin"}
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, input=b"", capture_output=True)
    pushed = (tmp_path / "pushed").exists()
    assert pushed == (script in PUSHES)
    assert Permissions(deny=["git push*"]).rule_on(script) == ("deny" if pushed else "allow")
    assert Permissions(ask=["git push*"]).rule_on(script) == ("ask" if pushed else "allow")


@pytest.mark.parametrize(
    ("rule", "script", "ruling"),
    [
        ("git push*", "sudo -iu deploy /usr/bin/git push", "deny"),
        ("git push*", "docker exec box bash -lc 'git push'", "deny"),
        ("git push*", "su deploy -c 'git push'", "deny"),
        ("git push*", "flock -w 5 lock -c 'git push'", "deny"),
        ("git push*", "ssh -p 22 box git push", "deny"),
        ("git push*", "sh notes.sh -c 'git push'", "allow"),
        ("git push*", "git submodule foreach --recursive git push", "deny"),
        ("git push*", "env " * 100 + "git push", "deny"),
        ("git push*", "eval " * 600 + "git push", "deny"),
        ("npm publish*", "npm --prefix web publish", "deny"),
        ("npm publish*", "npm " + "-w a " * 5000 + "publish", "deny"),
        ("npm publish*", "npm run publish-docs", "allow"),
        ("pip install *", "uv run --frozen python3 -m pip -q install x", "deny"),
        ("rm *", "find . -name '*.o' | xargs rm", "deny"),
        ("rm *", "sudo grep -r rm . && git rm x", "allow"),
        ("rm -rf *", "flags=-rf; rm $flags x", "deny"),
        ("* > /etc/*", "echo x >/etc/hosts", "deny"),
        ("*secret*", "while read a; do :; done < secret", "deny"),
    ],
    ids=lambda value: value[:40],
)
def test_other_rules_and_programs(rule, script, ruling):
    assert Permissions(deny=[rule]).rule_on(script) == ruling


@pytest.mark.parametrize(
    ("script", "ruling"),
    [
        ("git status -s && X=1 pytest", "allow"),
        ("if [ ! -f x ]; then pytest; fi", "allow"),
        ("git -c core.fsmonitor=x status", "ask"),
        ("sudo git status", "ask"),
        ("./git status", "ask"),
        ("sh -c pytest", "ask"),
        ("pytest > setup.py", "ask"),
        ("git status # it's\ncurl x # it's", "ask"),
    ],
)
def test_an_allow_rule_vouches_only_for_the_command_as_written(script, ruling):
    assert Permissions(allow=["git status*", "pytest", "[ *"]).rule_on(script) == ruling


@pytest.mark.parametrize(
    "script",
    [
        "git rebase -i -x 'twine upload d' HEAD~1",
        "uv tool run twine upload d",
        "pipx run twine upload d",
    ],
)
def test_a_rule_sees_through_tools_that_run_other_tools(script):
    assert Permissions(deny=["twine upload*"]).rule_on(script) == "deny"
