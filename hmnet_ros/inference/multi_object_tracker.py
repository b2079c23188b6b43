"""Keeps an id on each detected object, from one result to the next."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.events import SECOND

Floats = NDArray[np.float64]

# A track is one row: the box's centre and size, the centre's velocity, the covariance of position
# and velocity (the same along both axes, in units of the box's size), and its book-keeping.
_X, _Y, _W, _H, _VX, _VY, _PP, _PV, _VV, _ID, _CLASS, _SEEN_S, _UNSEEN_S, _FIELDS = range(14)

_JITTER = 0.1
"""Of a detected centre, in box sizes."""
_SIZE_JITTER = 0.2
"""Of a detected area, as a logarithm."""
_FIRST_SPEED = 3.0
"""The spread of a new track's speed, in box sizes a second."""
_AGILITY = 8.0
"""How fast the variance of that speed grows, a second."""
_SIZE_MEMORY_S = 0.05
_MIN_IOU = 0.2
_LONGEST_OCCLUSION_S = 1.0


@kernel
def _predict(track: Floats, dt: float) -> None:
    track[_X] += track[_VX] * dt
    track[_Y] += track[_VY] * dt
    track[_PP] += dt * (2 * track[_PV] + dt * (track[_VV] + dt * _AGILITY / 3))
    track[_PV] += dt * (track[_VV] + dt * _AGILITY / 2)
    track[_VV] += dt * _AGILITY
    track[_UNSEEN_S] += dt


@kernel
def _correct(track: Floats, box: NDArray[np.float32], dt: float) -> None:
    """A box of quite another size, as around two objects or half of one, is trusted less."""
    growth = np.log((box[2] - box[0]) * (box[3] - box[1]) / (track[_W] * track[_H]))
    distrust = 1 + (growth / _SIZE_JITTER) ** 2
    doubt = track[_PP] + (_JITTER * distrust) ** 2
    gain, speed_gain = track[_PP] / doubt, track[_PV] / doubt
    for axis in range(2):
        surprise = (box[axis] + box[2 + axis]) / 2 - track[_X + axis]
        track[_X + axis] += gain * surprise
        track[_VX + axis] += speed_gain * surprise
        resize = box[2 + axis] - box[axis] - track[_W + axis]
        track[_W + axis] += resize * (1 - np.exp(-track[_UNSEEN_S] / _SIZE_MEMORY_S / distrust))
    track[_VV] -= speed_gain * track[_PV]
    track[_PV] *= 1 - gain
    track[_PP] *= 1 - gain
    track[_SEEN_S] += dt
    track[_UNSEEN_S] = 0


@kernel
def _overlap(track: Floats, box: NDArray[np.float32]) -> float:
    """IoU, after growing both boxes by the doubt about where the track is."""
    shared = ours = theirs = 1.0
    for axis in range(2):
        margin = min(np.sqrt(track[_PP]), 0.5) * track[_W + axis]
        reach = track[_W + axis] / 2 + margin
        low, high = box[axis] - margin, box[2 + axis] + margin
        shared *= max(min(track[_X + axis] + reach, high) - max(track[_X + axis] - reach, low), 0)
        ours, theirs = ours * 2 * reach, theirs * (high - low)
    return shared / (ours + theirs - shared)


@kernel
def _match(
    tracks: Floats, boxes: NDArray[np.float32], class_ids: NDArray[np.int64], dt: float
) -> NDArray[np.int64]:
    """Each box's track, or -1. Best pairs go first, favouring the long known and lately seen."""
    merits, pairs = [], []
    columns = tracks.T.copy()
    x, y, width, height = columns[_X], columns[_Y], columns[_W], columns[_H]
    near = np.empty(len(tracks), np.bool_)
    for i, (x1, y1, x2, y2) in enumerate(boxes):
        for t in range(len(tracks)):  # a loose test that vectorises, for when there are thousands
            across = abs(2 * x[t] - x1 - x2) < 3 * width[t] + x2 - x1
            near[t] = across & (abs(2 * y[t] - y1 - y2) < 3 * height[t] + y2 - y1)
        for t in np.nonzero(near)[0]:
            overlap = _overlap(tracks[t], boxes[i]) if tracks[t, _CLASS] == class_ids[i] else 0.0
            if overlap >= _MIN_IOU:
                trust = (0.1 + min(tracks[t, _SEEN_S], 0.5)) / (0.1 + tracks[t, _UNSEEN_S] - dt)
                merits.append(overlap * trust)
                pairs.append((i, t))
    matches, taken = np.full(len(boxes), -1), np.zeros(len(tracks), np.bool_)
    for pair in np.argsort(-np.array(merits), kind="mergesort"):
        i, t = pairs[pair]
        if matches[i] < 0 and not taken[t]:
            matches[i], taken[t] = t, True
    return matches


@kernel
def _follow(
    tracks: Floats,
    boxes: NDArray[np.float32],
    class_ids: NDArray[np.int64],
    dt: float,
    next_id: int,
) -> tuple[Floats, NDArray[np.int64]]:
    known, ids = len(tracks), np.empty(len(boxes), np.int64)
    tracks = np.concatenate((tracks, np.zeros((len(boxes), _FIELDS))))
    for t in range(known):
        _predict(tracks[t], dt)
    for i, match in enumerate(_match(tracks[:known], boxes, class_ids, dt)):
        box, track = boxes[i], tracks[known + i if match < 0 else match]
        if match >= 0:
            _correct(track, box, dt)
        else:
            track[_X : _Y + 1], track[_W : _H + 1] = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
            track[_PP], track[_VV] = _JITTER**2, _FIRST_SPEED**2
            track[_ID], track[_CLASS], next_id = next_id, class_ids[i], next_id + 1
        ids[i] = track[_ID]
    # A track that was seen only briefly is forgotten as quickly.
    patience_s = np.minimum(0.05 + 4 * tracks[:, _SEEN_S], _LONGEST_OCCLUSION_S)
    return tracks[(tracks[:, _ID] > 0) & (tracks[:, _UNSEEN_S] <= patience_s)], ids


class MultiObjectTracker:
    """A constant-velocity Kalman filter for each object, stepped by event time. Ids start at 1."""

    def __init__(self, last_id: int = 0) -> None:
        self.last_id, self._t_ns = last_id, 0
        self.forget()

    def forget(self) -> None:
        """Drop all tracks. Their ids are not used again."""
        self._tracks: Floats = np.empty((0, _FIELDS))

    def assign(
        self, t_ns: int, boxes: NDArray[np.float32], class_ids: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """An id for each box."""
        dt, self._t_ns = (t_ns - self._t_ns) / SECOND, t_ns
        self._tracks, ids = _follow(self._tracks, boxes, class_ids, dt, self.last_id + 1)
        self.last_id = max([self.last_id, *ids.tolist()])
        return ids
