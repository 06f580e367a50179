import sys
from pathlib import Path

import pytest

from kernscope._binary import call


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """On a busy machine, PyTorch's threads mostly wait for each other."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


@pytest.fixture(autouse=True)
def package_for_child_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@pytest.fixture(scope="session")
def demo_trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    call(["demo", "-o", folder])
    (trace,) = folder.glob("*.json*")
    return trace
