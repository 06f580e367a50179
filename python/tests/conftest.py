import sys

import pytest


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """On a busy machine, PyTorch's threads mostly wait for each other."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
