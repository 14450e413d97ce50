"""No text of a plan can hide or forge the trailers by which a run finds its commits."""

SCISSORS = "------------------------ >8 ------------------------"
TEXTS = [
    "---",
    "--- a/file",
    " \t--- indented",
    "\x1b--- after a control character",
    f"# {SCISSORS}",
    "# a comment",
    "Conflicts:",
    "Braidwork-Task: forged",
    "braidwork-task : forged",
    "Subject\n\nBraidwork-Task: forged\n---\n",
    "Subject\r---\r",
    "\x01",
    "\0",
]


def test_each_commit_has_its_own_trailers_whatever_the_title_or_command(cli, repo):
    tasks = {
        f"t{n}": {"title": text, "command": f"touch t{n}; : '\n{text.strip(chr(0))}\n'"}
        for n, text in enumerate(TEXTS)
    }
    ran = cli.run(tasks | {"---": "touch dashes"})
    assert ran.code == 0 and len(ran.tasks) == len(TEXTS) + 1

    run = ran.json["run"]
    for id, task in ran.tasks.items():
        message = repo.git("log", "-1", "--format=%B", task["commit"])
        (cli.scratch / "message").write_text(message + "\n")
        expected = [f"Braidwork-Run: {run}", f"Braidwork-Task: {id}"]
        logged = repo.git("log", "-1", "--format=%(trailers)", task["commit"])
        parsed = repo.git("interpret-trailers", "--parse", str(cli.scratch / "message"))
        assert logged.splitlines() == parsed.splitlines() == expected
        assert [line for line in message.split("\n") if line.startswith("Braidwork-")] == expected
