from pathlib import Path

import pytest


@pytest.fixture
def testdata():
    return Path(__file__).parents[2] / "testdata"


@pytest.fixture
def generation(monkeypatch):
    """Makes this process a rank of the given generation."""

    def become(number):
        variables = {"TORCHELASTIC_RUN_ID": "run", "LOCAL_RANK": "0", "TORCHELASTIC_RESTART_COUNT": str(number - 1)}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    become(1)
    return become
