"""Decoders for the payloads of ``event_camera_msgs/EventPacket``.

Coordinates come out as they were sent, so they may lie off the sensor.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmnet_ros.common.jit import kernel
from hmnet_ros.errors import MessageError
from hmnet_ros.events.data import MAX_SIDE, Events

Array = NDArray[Any]
Columns = tuple[Array, Array, Array, Array]

_BITS_SET = np.array([bin(mask).count("1") for mask in range(1 << 12)], np.uint8)


def _events_by_word(single: int, vectors: dict[int, int]) -> Array:
    """How many events each 16-bit word yields, given its kinds: one, or a mask of some width."""
    table = np.zeros((16, 1 << 12), np.uint8)
    table[single] = 1
    for kind, width in vectors.items():
        table[kind] = _BITS_SET[np.arange(1 << 12) & (1 << width) - 1]
    return table.ravel()


_CAER_YIELD = _events_by_word(single=3, vectors={5: 8})
_EVT3_YIELD = _events_by_word(single=2, vectors={4: 12, 5: 8})
_LOG2 = np.zeros(37, np.int64)
"""A power of two's exponent by its remainder, which modulo 37 differs for each of 32 bits."""
_LOG2[2 ** np.arange(32) % 37] = np.arange(32)
_UNKNOWN = MAX_SIDE
"""A coordinate that has not been sent yet. Its events fall off the sensor."""
_MAX_EVENTS = 1 << 23
"""What the largest message holds uncompressed. Vectors could unfold to 48 times as many."""
_TOO_MANY = f"a packet is past the limit of {_MAX_EVENTS} events"


@kernel
def _columns(count: int) -> Columns:
    x, y = np.empty(count, np.uint16), np.empty(count, np.uint16)
    return np.empty(count, np.int64), x, y, np.empty(count, np.uint8)


@kernel
def _room(words: Array, yields: Array) -> Columns:
    """Columns for the words' events, and for one more.

    The order of the common words cannot be predicted. So that they need no branch, the decoders
    write an event for every word, and move on only if it was one.
    """
    count = 0
    for word in words:
        count += yields[word]
    if count > _MAX_EVENTS:
        raise MessageError(_TOO_MANY)
    return _columns(count + 1)


@kernel
def _libcaer_cmp(words: Array, base_ns: int) -> Columns:
    t, x, y, p = _room(words, _CAER_YIELD)
    n, high, low, column, base, polarity = 0, 0, 0, _UNKNOWN, _UNKNOWN, 0
    for word in words:
        kind, value, now = word >> 12, word & 0xFFF, base_ns + 1000 * (high | low)
        t[n], x[n], y[n], p[n] = now, column, value & 0x7FF, value >> 11
        n += kind == 3
        column += (kind == 2) * ((value & 0x7FF) - column)
        low += (kind == 1) * (value - low)
        if kind == 0:
            high = value << 12
        elif kind == 4:
            base, polarity = value & 0x7FF, value >> 11
        elif kind == 5:
            for bit in range(8):
                if value >> bit & 1:
                    t[n], x[n], y[n], p[n] = now, column, base + bit, polarity
                    n += 1
            base = min(base + 8, _UNKNOWN)
    return t[:n], x[:n], y[:n], p[:n]


@kernel
def _libcaer(records: Array, base_ns: int) -> Columns:
    t, x, y, p = _columns(len(records))
    for i, record in enumerate(records):
        # The 31-bit counter is read relative to the first, so that only a large fall is a wrap.
        first = records[0] >> 32 & 0x7FFFFFFF
        since = ((record >> 32) - first + (1 << 30) & 0x7FFFFFFF) - (1 << 30)
        t[i] = base_ns + 1000 * (first + since)
        x[i] = record >> 17 & 0x7FFF
        y[i] = record >> 2 & 0x7FFF
        p[i] = record >> 1 & 1
    return t, x, y, p


@kernel
def _mono(records: Array, base_ns: int) -> Columns:
    x, y = (records >> 32 & 0xFFFF).astype(np.uint16), (records >> 48 & 0x7FFF).astype(np.uint16)
    return base_ns + (records & 0xFFFFFFFF), x, y, (records < 0).astype(np.uint8)


_NO_TIME, _HIGH_KNOWN, _TIME_KNOWN = range(3)


@kernel
def _evt3(words: Array, state: Array) -> Columns:
    t, x, y, p = _room(words, _EVT3_YIELD)
    n = 0
    known, high, low, row, base, polarity = state  # high includes the wraps; -1 before the first
    for word in words:
        kind, value = word >> 12, word & 0xFFF
        t[n], x[n], y[n], p[n] = 1000 * (high << 12 | low), value & 0x7FF, row, value >> 11
        n += (kind == 2) & (known == _TIME_KNOWN)
        row += (kind == 0) * ((value & 0x7FF) - row)
        low += (kind == 6) * (value - low)
        known += (kind == 6) & (known == _HIGH_KNOWN)
        if kind == 8:  # the nearest time that ends in these bits
            high = value if high < 0 else high + (value - high + 0x800 & 0xFFF) - 0x800
            known = max(known, _HIGH_KNOWN)
        elif kind == 3:
            base, polarity = value & 0x7FF, value >> 11
        elif kind in (4, 5):
            width = 12 if kind == 4 else 8
            for bit in range(width if known == _TIME_KNOWN else 0):
                if value >> bit & 1:
                    t[n], x[n], y[n], p[n] = 1000 * (high << 12 | low), base + bit, row, polarity
                    n += 1
            base = min(base + width, _UNKNOWN)
    state[:] = np.array([known, high, low, row, base, polarity])
    return t[:n], x[:n], y[:n], p[:n]


_EVT2_TIME_HIGH = 8


@kernel
def _evt2(words: Array, masks: Array, state: Array) -> Columns:
    """EVT2.1 is EVT2 with a mask beside each word, of the pixels that fired from its column on."""
    count = 0
    for i in range(len(words)):
        mask = np.int64(masks[i]) if words[i] >> 28 <= 1 else 0
        count += _BITS_SET[mask & 0xFFF] + _BITS_SET[mask >> 12 & 0xFFF] + _BITS_SET[mask >> 24]
    if count > _MAX_EVENTS:
        raise MessageError(_TOO_MANY)
    t, x, y, p = _columns(count)
    n, (known, high) = 0, state  # high includes the wraps; -1 before the first
    for i in range(len(words)):
        word, kind = np.int64(words[i]), words[i] >> 28
        if kind == _EVT2_TIME_HIGH:  # the nearest time that ends in these bits
            ahead = (word - high + (1 << 27) & 0xFFFFFFF) - (1 << 27)
            known, high = True, word & 0xFFFFFFF if high < 0 else high + ahead
        elif kind <= 1 and known:
            now, column, mask = (
                1000 * (high << 6 | word >> 22 & 63),
                word >> 11 & 0x7FF,
                np.int64(masks[i]),
            )
            while mask:
                lowest = mask & -mask
                bit = _LOG2[lowest % 37]
                t[n], x[n], y[n], p[n] = now, column + bit, word & 0x7FF, kind
                n, mask = n + 1, mask - lowest
    state[0], state[1] = known, high
    return t[:n], x[:n], y[:n], p[:n]


_STATELESS = {"libcaer_cmp": _libcaer_cmp, "libcaer": _libcaer, "mono": _mono}
WORD_TYPES = {
    "libcaer_cmp": "<u2",
    "evt3": "<u2",
    "evt21": "<u8",
    "evt2": "<u4",
    "libcaer": "<i8",
    "mono": "<i8",
}
"""The encodings that hold pixel events, and the unit of each."""


class PayloadDecoder:
    """Decodes the payloads of one stream, in order. Only Prophesee's carry state between them."""

    def __init__(self) -> None:
        self._evt3 = np.array([_NO_TIME, -1, 0, _UNKNOWN, _UNKNOWN, 0], np.int64)
        self._evt2 = np.array([False, -1], np.int64)
        self._word_half: int | None = None

    def note_loss(self) -> None:
        """Forget what a lost payload may have changed, until fresh words give it again."""
        self._evt3[[0, 3, 4]] = _NO_TIME, _UNKNOWN, _UNKNOWN
        self._evt2[0] = False

    def note_restart(self) -> None:
        """Leap two periods of the ``evt3`` clock, so that a restart always shows as a jump."""
        self.note_loss()
        if self._evt3[1] >= 0:
            self._evt3[1] += 2 << 12
        self._evt2[1] = -1

    def decode(self, encoding: str, payload: NDArray[np.uint8], time_base_ns: int) -> Events:
        """Raises :class:`MessageError` for an unknown encoding, or a length out of bounds."""
        if encoding == "trigger":
            return Events.allocate()
        encoding = "evt21" if encoding == "evt2.1" else encoding
        if encoding not in WORD_TYPES:
            raise MessageError(
                f"the encoding {encoding[:40]!r} is not one of {', '.join(WORD_TYPES)}"
            )
        unit = np.dtype(WORD_TYPES[encoding])
        if len(payload) % unit.itemsize:
            raise MessageError(
                f"{len(payload)} bytes of {encoding} are not whole {unit.itemsize}-byte words"
            )
        words = payload.copy().view(unit)  # aligned and writable: one compiled form serves all
        if encoding == "evt3":
            return Events.unchecked(*_evt3(words, self._evt3))
        if encoding == "evt2":
            return Events.unchecked(*_evt2(words, np.ones_like(words), self._evt2))
        if encoding == "evt21":
            return self._decode_evt21(words.view("<u4").reshape(-1, 2).T.copy())
        if time_base_ns >= 1 << 62:
            raise MessageError(f"the time base of {time_base_ns} ns is not a time")
        return Events.unchecked(*_STATELESS[encoding](words, time_base_ns))

    def _decode_evt21(self, halves: Array) -> Events:
        """An IMX636 sends the mask last, and a GenX320 first. A time's empty mask tells which."""
        if self._word_half is None:
            times = ((halves >> 28 == _EVT2_TIME_HIGH) & (halves[::-1] == 0)).sum(1)
            if times[0] == times[1]:
                return Events.allocate()
            self._word_half = int(times.argmax())
        return Events.unchecked(
            *_evt2(halves[self._word_half], halves[1 - self._word_half], self._evt2)
        )


def encode_mono(events: Events) -> tuple[NDArray[np.uint8], int]:
    """The ``mono`` payload and time base of events that span under 4 s. It loses nothing."""
    base_ns = int(events.t_ns.min()) if len(events) else 0
    x, y, p = (column.astype(np.int64) for column in (events.x, events.y, events.p))
    records = events.t_ns - base_ns | x << 32 | y << 48 | p << 63
    return records.astype("<i8").view(np.uint8), base_ns
