import os

import pytest


@pytest.fixture(scope="package")
def ros():
    """Real ROS, confined to loopback and a domain of its own."""
    from hmnet_ros.nodes.core.process import isolate, ros_running

    isolate()
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # by chance, two might get the same
        os.environ["ROS_DOMAIN_ID"] = str(215 + int(worker[2:]) % 18)
    with ros_running():
        yield
