import pytest
from samples import make_events, quick


@pytest.fixture(scope="session")
def events():
    return make_events()


@pytest.fixture(scope="session")
def model(events):
    return quick("user", "at").fit(events)
