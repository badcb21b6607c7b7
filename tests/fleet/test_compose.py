"""The commands of docker-compose.yml, as plain processes with folders for volumes."""

import subprocess
from contextlib import ExitStack

import yaml

from tests.programs import ROOT, environment, run, serving

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_the_password_comes_from_the_user_and_is_in_no_command():
    variables = SERVICES["postgres"]["environment"] | SERVICES["collector"]["environment"]
    assert variables["POSTGRES_PASSWORD"] == variables["PGPASSWORD"] == "${POSTGRES_PASSWORD:-}"
    assert not any("PASSWORD" in str(service.get("command")) for service in SERVICES.values())
    assert "ports" not in SERVICES["postgres"]


def test_the_collector_gets_both_sample_nodes_over_tls_as_an_auditor(fleet, tmp_path):
    collect = " ".join(SERVICES["collector"]["command"]).replace("0.0.0.0:8640", ":0")
    (credentials := tmp_path / "credentials").mkdir()
    with ExitStack() as stack:
        for name in "node-a", "node-b":
            (folder := tmp_path / name).mkdir()
            command, *arguments = SERVICES[name]["command"]
            options = {"command": command, "cwd": folder, "token": None, "listen": "0.0.0.0:0"}
            server = stack.enter_context(serving(*arguments, **options))
            collect = collect.replace(f"https://{name}:8640", server.url)
        script = SERVICES["enrol"]["command"][0].replace("$$", "$").replace("/nodes", str(tmp_path))
        subprocess.run(["sh", "-ec", script], cwd=credentials, env=environment(), check=True)
        result = run(*collect.split(), "--once", cwd=credentials, NUMALEDGER_DATABASE=fleet.url)
    assert result.returncode == 0, result.stderr
    assert len(fleet.json("where", "checkout")["stays"]) == 2
    assert fleet.states() == [("node-a", "current"), ("node-b", "current")]
