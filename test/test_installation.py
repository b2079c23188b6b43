"""What users' machines need of the files that we install."""

from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from support import ROOT


@pytest.mark.parametrize(
    ("name", "ubuntus"), [("packaging", "21.3"), ("coverage", "6.2"), ("coverage", "7.4.4")]
)
def test_the_requirements_replace_the_system_packages_that_break_the_colcon_route(name, ubuntus):
    lines = (ROOT / "requirements/runtime.txt").read_text().splitlines()
    (requirement,) = [Requirement(line) for line in lines if line.startswith(name)]
    assert ubuntus not in requirement.specifier


def test_the_users_dds_profile_announces_a_node_ten_times_a_second():
    period = ElementTree.parse(ROOT / "config/large_messages.xml").find(".//{*}leaseAnnouncement")
    assert int(period.findtext("{*}sec")) + int(period.findtext("{*}nanosec")) / 1e9 <= 0.1
