import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks/stress.py"


def test_two_crowded_runs_both_work_and_a_flood_of_output_takes_no_memory(monkeypatch):
    monkeypatch.delenv("BRAIDWORK_SANDBOX")
    sizes = ["--tasks", "16", "--jobs", "16", "--megabytes", "300"]
    ran = subprocess.run([sys.executable, SCRIPT, *sizes], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    figures = json.loads(ran.stdout)
    assert figures["crowd"]["tasks"] == {"merged": 32}
    assert figures["flood"]["peak_mb"] < 200
