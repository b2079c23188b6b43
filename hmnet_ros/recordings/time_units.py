"""The unit of a column of times, which NumPy, HDF5 and text files seldom state."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.formats import UNITS_NS
from hmnet_ros.events import MS, SECOND, Events

END_OF_TIME_NS = 2**31 * SECOND
"""The first time that a ROS stamp cannot hold."""
_REMEDY = f"set time_unit to one of {', '.join(UNITS_NS)}, as in --time-unit ns"
_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|millis(econds?)?",
    "us": r"[u\u00b5\u03bc\ufffd]s(ecs?)?|micros(econds?)?",  # the last is Windows' micro sign
    "ns": r"ns|nsecs?|nanos(econds?)?",
}
_COARSEST_FLOAT_NS = 100_000
_MAX_CHUNKS_JUDGED = 64

# Real recordings stay well clear of these limits, and cross them when read 1,000 times too fast or
# too slowly. A step is the median time from one stamp to the next, which was 1 to 30 us in
# recordings of five sensors. The refire time is the median time until a pixel fires again, which
# was 0.1 to 26 ms. A pixel's mean rate was up to 40 Hz.
_REFIRE_NS = (50_000, 50 * MS)
_MAX_PIXEL_RATE_HZ = 150
_DENSE_STEP_NS, _SPARSE_STEP_NS = 30_000, 500_000
_LONG_NS = 60 * SECOND


def unit_named(name: str) -> str | None:
    """The unit in which a column's name ends, as in ``t_us`` or ``Time (s)``."""
    last = re.split(r"[\s_./(\[-]", name.lower().strip(" )]"))[-1]
    return next((unit for unit, words in _SPELLINGS.items() if re.fullmatch(words, last)), None)


def nanoseconds(times: NDArray[Any], unit: str, assumed: bool = False) -> NDArray[np.int64]:
    """Convert times to nanoseconds. A few invalid values, such as NaN, are allowed and become -1.

    ``assumed`` says that the unit is the format's usual one, and was not given by the user.

    Raises:
        ValueError: If the times cannot be in this unit, or their type has rounded them too much.
    """
    unit_ns, valid = UNITS_NS[unit], None
    limit = np.int64(END_OF_TIME_NS // unit_ns)
    if len(times) and not (times.min() >= 0 and float(times.max()) < limit):
        valid = (times >= 0) & (times.astype(float) < limit)
        if np.count_nonzero(~valid) > max(8, len(times) // 100) or not valid.any():
            remedy = _REMEDY if (times >= 0).all() else "they must count up from 0 or later"
            raise ValueError(
                f"its times reach from {times.min()} to {times.max()}, "
                f"which cannot be {unit}: {remedy}"
            )
        times = np.where(valid, times, 0)
    if times.dtype.kind == "f":
        _check_floats(times, unit, assumed)
        grain_ns = min(unit_ns, 1000)  # float64 holds a Unix time to a microsecond, and no finer
        t_ns = np.round(times.astype(float) * (unit_ns // grain_ns)).astype(np.int64) * grain_ns
    else:
        t_ns = times.astype(np.int64) * unit_ns
    return t_ns if valid is None else np.where(valid, t_ns, -1)


def _check_floats(times: NDArray[Any], unit: str, assumed: bool) -> None:
    if times.dtype.itemsize < 8 and len(times):
        typical = np.sort(times)[len(times) * 9 // 10]
        if float(np.spacing(typical)) * UNITS_NS[unit] > _COARSEST_FLOAT_NS:
            raise ValueError(
                f"{times.dtype} cannot hold times near {typical:.3g} {unit}, which it has rounded "
                f"to steps of {np.spacing(typical):.3g}: save them again as int64 or float64"
            )
    if assumed and unit != "s" and (times != np.floor(times)).any():
        raise ValueError(f"its times are not whole {unit}, and may be seconds: {_REMEDY}")


def check_pace(chunks: Iterable[Events], unit: str, sensor: tuple[int, int]) -> None:
    """Raise ``ValueError`` if events read in an assumed unit come too fast or too slowly for it.

    The first chunk settles it, unless its events are sparse.
    """
    step_ns, span_ns = None, 0
    for events in islice(chunks, _MAX_CHUNKS_JUDGED):
        if len(events) < 5:
            continue
        first_ns, last_ns = np.percentile(events.t_ns, (5, 95)).tolist()
        refire_ns = _refire_ns(events)
        crowded = 0.9 * len(events) * SECOND > (
            _MAX_PIXEL_RATE_HZ * sensor[0] * sensor[1] * (last_ns - first_ns)
        )
        if len(events) >= 1000 and (crowded or refire_ns < _REFIRE_NS[0]):
            raise ValueError(
                f"with its times in {unit}, its pixels would fire faster than a sensor's: {_REMEDY}"
            )
        steps = np.diff(np.sort(events.t_ns))
        step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
        if step < _DENSE_STEP_NS or refire_ns < _REFIRE_NS[1]:
            return
        step_ns, span_ns = min(step, step_ns or step), span_ns + round(last_ns - first_ns)
    if step_ns is not None and (step_ns >= _SPARSE_STEP_NS or span_ns > _LONG_NS):
        raise ValueError(
            f"with its times in {unit}, its events would be {step_ns / MS:.3g} ms apart, "
            f"so they may be in a finer unit: {_REMEDY}"
        )


def _refire_ns(events: Events) -> float:
    """The median time until a pixel fires again. Infinite if too few pixels fire twice."""
    pixels = events.x.astype(np.uint32) << 16 | events.y
    order = np.argsort(pixels, kind="stable")
    intervals = np.diff(events.t_ns[order])[np.diff(pixels[order]) == 0]
    return float(np.median(abs(intervals))) if len(intervals) >= 100 else np.inf
