"""Our stand-ins for other packages' messages, against the hashes of the real ones."""

import json

import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import ROOT, outside

from hmnet_ros.events.messages import EVENT_ARRAY, EVENT_PACKET, typestore


@pytest.fixture(scope="module")
def stand_ins():
    store, names = get_typestore(Stores.ROS2_JAZZY), []
    for path in (ROOT / "msg/third_party").glob("*/*.msg"):
        names.append(f"{path.parent.name}/msg/{path.stem}")
        store.register(get_types_from_msg(path.read_text(), names[-1]))
    return {name: store.hash_rihs01(name) for name in names}


def test_stand_ins_are_identical_on_the_wire(stand_ins):
    real = json.loads(outside("reference/type_hashes.json").read_bytes())
    assert real.items() <= stand_ins.items()
    unchecked = {name.partition("/")[0] for name in stand_ins.keys() - real.keys()}
    assert unchecked == {"tier4_perception_msgs", "autoware_internal_debug_msgs"}


@pytest.mark.parametrize("name", [EVENT_PACKET, EVENT_ARRAY])
def test_the_decoders_use_the_same_definitions(stand_ins, name):
    assert typestore().hash_rihs01(name) == stand_ins[name]
