import sys

import pytest
from samples import make_customers, make_events, quick

from seqpress.cli import main


@pytest.fixture(scope="session")
def events():
    return make_events()


@pytest.fixture(scope="session")
def model(events):
    return quick("user", "at").fit(events)


@pytest.fixture(scope="session")
def customers():
    """Events, labels, and a model of the events."""
    events, labels = make_customers()
    return events, labels, quick("user", "at", max_steps=40).fit(events)


@pytest.fixture
def run(events, tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds events.csv; return its exit code and its output."""
    monkeypatch.chdir(tmp_path)
    events.write_csv("events.csv")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["seqpress", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run
