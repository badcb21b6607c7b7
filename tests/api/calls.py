"""Short ways to call the API."""

import httpx

from numaledger.api.app import create_app
from numaledger.api.tokens import Tokens
from tests.programs import TOKEN


def client_of(ledger, **options):
    return httpx.Client(
        transport=httpx.WSGITransport(
            create_app(ledger, Tokens(ledger.path, TOKEN).authenticate, **options)
        ),
        base_url="http://node",
        headers={"Authorization": f"Bearer {TOKEN}"},
    )


def body(name, cpus=2, labels=None, **fields):
    pod = {"uid": name, "namespace": "shop", "name": name, "labels": labels or {}}
    return {"pod": pod, "cpus": cpus, **fields}


def allocate(api, name, cpus=2, **fields):
    response = api.post("/v1/allocations", json=body(name, cpus, **fields))
    assert response.status_code == 201, response.text
    return response.json()


def cpus_by_pod(api, **query):
    allocations = api.get("/v1/assignment", params=query).json()["allocations"]
    return {one["pod"]["uid"]: one["cpus"] for one in allocations}


def problem(response):
    """The status and code of an answer that must be a well-formed problem."""
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
