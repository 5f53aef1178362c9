import os
from pathlib import Path

import pytest
from driver import Driver, wait_until


@pytest.fixture
def fabperf(tmp_path):
    """Every test also shows that its runs left no process and no shared-memory file behind."""
    files_before = set(Path("/dev/shm").iterdir())
    driver = Driver(Path(os.environ["FABPERF_BUILD"]) / "fabperf", tmp_path)
    yield driver
    assert driver.close() == []
    # Another run on this machine may have made some, and will take them away again.
    made = set(Path("/dev/shm").iterdir()) - files_before
    wait_until(lambda: not any(path.exists() for path in made))
