import re

from reference_pages import pages
from support import ROOT

from hmnet_ros.events.counters import Counters


def test_generated_files_are_current():
    assert [path.name for path, text in pages().items() if path.read_text() != text] == []


def test_the_stats_message_has_every_counter():
    fields = re.findall(r"^uint64 (\w+)", (ROOT / "msg/Stats.msg").read_text(), re.MULTILINE)
    assert set(vars(Counters())) <= set(fields)
