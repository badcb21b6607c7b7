"""Tokens, and what each role may call."""

import re

import pytest

from numaledger.api.app import create_app
from tests.api.calls import body, problem

ROLES = [None, "viewer", "auditor", "operator"]
LEAST_ROLE = {
    "GET /": None,
    "GET /static/<name>": None,
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /openapi.json": None,
    "GET /metrics": "viewer",
    "GET /v1/whoami": "viewer",
    "GET /v1/topology": "viewer",
    "GET /v1/assignment": "viewer",
    "GET /v1/allocations/<path:uid>": "viewer",
    "GET /v1/events": "viewer",
    "GET /v1/events/stream": "viewer",
    "GET /v1/story": "viewer",
    "GET /v1/neighbours": "viewer",
    "GET /v1/holders": "viewer",
    "GET /v1/diff": "viewer",
    "GET /v1/why": "viewer",
    "POST /v1/rebalance/plan": "viewer",
    "GET /v1/export": "auditor",
    "GET /v1/head": "auditor",
    "GET /v1/audit/separation": "auditor",
    "GET /v1/audit/usage": "auditor",
    "POST /v1/allocations": "operator",
    "PATCH /v1/allocations/<path:uid>": "operator",
    "DELETE /v1/allocations/<path:uid>": "operator",
    "POST /v1/rebalance": "operator",
    "POST /v1/reclaim": "operator",
    "GET /v1/tokens": "operator",
    "POST /v1/tokens": "operator",
    "DELETE /v1/tokens/<name>": "operator",
}


def bearer(api, name, role):
    token = api.post("/v1/tokens", json={"name": name, "role": role}).json()["token"]
    return {"Authorization": f"Bearer {token}"}


def test_every_route_has_its_role_stated_here(ledger):
    rules = create_app(ledger, lambda token: None).url_map.iter_rules()
    routes = {f"{method} {r.rule}" for r in rules for method in r.methods - {"HEAD", "OPTIONS"}}
    assert routes == set(LEAST_ROLE)


@pytest.mark.parametrize("role", ROLES)
def test_every_route_admits_its_role_and_those_above(api, role):
    headers = bearer(api, "caller", role) if role else {"Authorization": ""}
    for route, least in LEAST_ROLE.items():
        method, path = re.sub("<.*>", "x", route).split()
        with api.stream(method, path, headers=headers) as response:
            turned_away = response.status_code if response.status_code in (401, 403) else None
        allowed = ROLES.index(role) >= ROLES.index(least)
        assert turned_away == (None if allowed else 403 if role else 401), route


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer ", "Basic abc", "Bearer ana~x", "Bearer ~"]
)
def test_nothing_but_a_real_token_is_admitted_even_to_an_unknown_path(api, header):
    bearer(api, "ana", "operator")
    for path in ("/v1/assignment", "/v1/unknown"):
        response = api.get(path, headers={"Authorization": header})
        assert problem(response) == (401, "unauthorized")
        assert response.headers["WWW-Authenticate"].startswith("Bearer")


def test_a_named_token_signs_its_events_until_it_is_revoked(api, ledger):
    headers = bearer(api, "deploy", "operator")
    api.post("/v1/allocations", json=body("db"), headers=headers)
    assert [event.actor for event in ledger.events(after=1)] == ["token:deploy"]
    assert [token["name"] for token in api.get("/v1/tokens").json()["tokens"]] == ["deploy"]
    assert api.delete("/v1/tokens/deploy").status_code == 200
    assert api.get("/v1/whoami", headers=headers).status_code == 401
    assert problem(api.delete("/v1/tokens/deploy")) == (404, "unknown_token")


def test_only_a_tokens_hash_is_kept(api, ledger):
    secret = bearer(api, "deploy", "viewer")["Authorization"].partition("~")[2]
    (file,) = ledger.path.with_name("node.db.tokens").iterdir()
    assert secret not in file.read_text() + api.get("/v1/tokens").text
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["deploy", "../node.db", ".hidden", "Upper", "a~b", "x" * 64])
def test_a_name_that_is_taken_or_odd_is_refused(api, name):
    bearer(api, "deploy", "viewer")
    assert api.post("/v1/tokens", json={"name": name, "role": "viewer"}).status_code == 422
