import os
from pathlib import Path

import anyio
import pytest

from braidwork.core.processes.run import run_process
from tests.support.processes import eventually, is_alive

pytestmark = pytest.mark.anyio


@pytest.fixture
def sh(tmp_path):
    return lambda script, **options: run_process(
        ["sh", "-c", script], cwd=tmp_path, env=os.environ, **options
    )


async def test_gives_the_code_and_both_streams(sh):
    ran = await sh("cat; echo err >&2; exit 3", stdin=b"in")
    assert (ran.code, ran.stdout, ran.stderr, ran.ending) == (3, b"in", b"err\n", "exited 3")


async def test_a_command_that_reads_stdin_gets_its_end(sh):
    assert (await sh("cat; echo over")).output == "over\n"


async def test_a_command_need_not_read_its_input(sh):
    assert (await sh("true", stdin=b"x" * 1_000_000)).ok


async def test_keeps_the_start_and_end_of_long_output(sh):
    ran = await sh("echo first; head -c 5000000 /dev/zero; echo last", keep=100)
    assert ran.stdout.startswith(b"first\n") and ran.stdout.endswith(b"last\n")
    assert b"4,999,911 bytes left out" in ran.stdout
    assert len(ran.stdout) < 150


async def test_a_server_left_holding_the_pipe_is_ended(sh):
    ran = await sh("sleep 1000 & echo $!")
    assert ran.ok
    eventually(lambda: not is_alive(int(ran.output)))


async def test_a_timeout_ends_a_command_that_ignores_sigterm_and_keeps_its_output(sh):
    ran = await sh("trap '' TERM; echo $$; sleep 1000", timeout=1.5)
    assert (ran.ok, ran.ending) == (False, "timed out")
    assert not is_alive(int(ran.output))


async def test_cancelling_sends_sigterm_first_and_leaves_no_child(sh, tmp_path):
    script = "trap 'echo yes > tidied; exit' TERM; sleep 1000 & echo $! > p; mv p pid; wait"
    async with anyio.create_task_group() as group:
        group.start_soon(sh, script)
        while not (tmp_path / "pid").exists():
            await anyio.sleep(0.01)
        group.cancel_scope.cancel()
    assert (tmp_path / "tidied").exists()
    eventually(lambda: not is_alive(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize(
    ("script", "ending"),
    [("kill -SEGV $$", "was killed by signal 11"), ("trap 'exit 5' TERM; kill 0", "exited 5")],
)
async def test_the_ending_is_the_commands_and_not_the_guards(sh, script, ending):
    assert (await sh(f"ulimit -c 0; {script}")).ending == ending


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}])
async def test_the_guard_leaves_no_mark_on_the_environment(tmp_path, locale):
    env = {"PATH": os.defpath, "odd.name": "1", **locale}
    ran = await run_process(["env"], cwd=tmp_path, env=env)
    assert dict(line.split("=") for line in ran.output.split()) == env


async def test_a_closed_pipe_ends_its_writer_quietly(sh):
    assert (await sh("yes | head -1")).output == "y\n"


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_missing_program_raises_and_leaks_no_descriptor(sh, tmp_path, trusted):
    await sh("true")
    before = len(list(Path("/dev/fd").iterdir()))
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        await run_process(["no-such-program"], cwd=tmp_path, env=os.environ, trusted=trusted)
    await sh("true", trusted=trusted)
    assert len(list(Path("/dev/fd").iterdir())) == before
