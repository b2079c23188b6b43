import pytest


@pytest.fixture(scope="package")
def ros():
    """Real ROS, confined to loopback and a domain of its own."""
    from hmnet_ros.nodes.runtime import isolate, ros_running

    isolate()
    with ros_running():
        yield
