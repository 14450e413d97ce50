"""Plays a program's next step: `runs` a command, `prints`, then `lingers` or `exits`."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

notes = Path(sys.argv[1])
for number in itertools.count():
    try:
        (notes / str(number)).mkdir()
        break
    except FileExistsError:
        continue
start = {"argv": sys.argv[2:], "env": dict(os.environ), "cwd": str(Path.cwd())}
(notes / str(number) / "start.json").write_text(json.dumps(start | {"stdin": sys.stdin.read()}))

step = json.loads((notes / "steps.json").read_text())[number]
subprocess.run(step.get("runs", ":"), shell=True)
print(step.get("prints", ""), end="", flush=True)
if step.get("lingers"):
    time.sleep(1000)
sys.exit(step.get("exits", 0))
