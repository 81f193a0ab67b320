import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from conftest import missing
from server import Server
from servers import SHORT

LOCUSTFILE = Path(__file__).parents[1] / "loadtests" / "locustfile.py"


def test_every_scenario_runs_and_stops_by_itself(scribe, tmp_path):
    if not find_spec("locust"):
        missing("the 'load' group")
    (tmp_path / "input").write_text(SHORT)
    with Server("serve") as server:
        for scenario in ("steady", "ramp", "burst", "mixed"):
            flags = [
                "--scenario",
                scenario,
                "--seconds",
                "2",
                "--peak-users",
                "4",
                "--input",
                tmp_path / "input",
            ]
            command = [
                sys.executable,
                "-m",
                "locust",
                "-f",
                LOCUSTFILE,
                "--headless",
                "--json",
                "--stop-timeout",
                "60",
            ]
            done = subprocess.run(
                [*command, "--host", server.address, *flags],
                capture_output=True,
                text=True,
                timeout=120,
            )
            assert done.returncode == 0, done.stderr
            rows = json.loads(done.stdout)
            assert len(rows) == 1 + (scenario == "mixed")
            assert all(row["num_requests"] > row["num_failures"] == 0 for row in rows)
