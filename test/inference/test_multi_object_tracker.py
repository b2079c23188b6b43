import numpy as np
import pytest

from hmnet_ros.events import MS
from hmnet_ros.inference.multi_object_tracker import MultiObjectTracker


def follow(scene, period_ms, until_ms, tracker=None):
    """``scene`` maps a time to {name: (x, class)}. Returns the ids that each name was given."""
    tracker, rng, given = tracker or MultiObjectTracker(), np.random.default_rng(0), {}
    for ms in range(0, until_ms, period_ms):
        objects = scene(ms / 1000)
        boxes = np.array([[x, 50, x + 30, 70] for x, _ in objects.values()]).reshape(-1, 4)
        boxes = (boxes + rng.normal(0, 1, boxes.shape)).astype(np.float32)
        class_ids = np.array([class_id for _, class_id in objects.values()], np.int64)
        for name, track_id in zip(objects, tracker.assign(ms * MS, boxes, class_ids), strict=True):
            given.setdefault(name, set()).add(int(track_id))
    return given


@pytest.mark.parametrize("period_ms", [5, 50, 100])
def test_crossing_objects_keep_their_ids_while_one_is_hidden(period_ms):
    def scene(t):
        return {"a": (150 * t, 0)} | ({} if 0.8 < t < 1.2 else {"b": (300 - 150 * t, 0)})

    assert follow(scene, period_ms, 2000) == {"a": {1}, "b": {2}}


def test_a_long_absence_or_another_class_gets_a_new_id():
    def scene(t):
        return {"a": (0, 0)} if t < 0.5 else {"b": (0, 1)} if t < 2 else {"c": (0, 0)}

    assert follow(scene, 5, 2200) == {"a": {1}, "b": {2}, "c": {3}}


def test_ids_are_not_used_again_after_a_reset():
    tracker = MultiObjectTracker()
    for expected in (1, 2):
        assert follow(lambda _: {"a": (0, 0)}, 5, 50, tracker) == {"a": {expected}}
        tracker.forget()
