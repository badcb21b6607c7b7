"""The API does what its OpenAPI document says, whatever it is sent."""

import subprocess
import sys
from pathlib import Path

from tests.programs import TOKEN, serving

# A call that fits the schema may still name a pod that is not there, or a time that is ambiguous.
# A stream never ends, so it has tests of its own.
OPTIONS = [
    *("--exclude-checks", "positive_data_acceptance"),
    *("--exclude-path", "/v1/events/stream"),
    *("--max-examples", "25", "--seed", "1", "--generation-database", "none"),
]


def test_schemathesis_finds_no_server_error_and_no_mismatch(tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    with serving(command="demo") as server:
        command = [program, "run", f"{server.url}/openapi.json", *OPTIONS]
        command += ["--header", f"Authorization: Bearer {TOKEN}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-8000:]
