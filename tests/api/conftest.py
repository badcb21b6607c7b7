"""The application on a real ledger, called in this process."""

import pytest

from tests.api.calls import client_of


@pytest.fixture
def api(ledger):
    with client_of(ledger) as client:
        yield client
