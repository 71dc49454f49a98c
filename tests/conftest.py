import os

import pytest
from hypothesis import settings

# Tests run side by side, and PyTorch's threads spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Tests start many short-lived JVMs, in which the optimising compiler and parallel collection cost more than they save.
os.environ.setdefault("PAQUO_JAVA_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


@pytest.fixture(scope="session")
def qupath():
    """For tests that need the real QuPath. Without one they are skipped, or fail if TREPHINE_REQUIRE_QUPATH=1."""
    from trephine.errors import QuPathError
    from trephine.qupath.jvm import installation

    try:
        return installation()
    except QuPathError as error:
        (pytest.fail if os.environ.get("TREPHINE_REQUIRE_QUPATH") == "1" else pytest.skip)(f"NEEDS QUPATH: {error}")
