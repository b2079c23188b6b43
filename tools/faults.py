"""Fault injection: the kinds of damage that messages and files suffer in the field."""

import numpy as np


def corrupted(data, rng):
    """Truncate the data, extend it, or change some bytes, mostly in the header."""
    data, kind = bytearray(data), rng.integers(5)
    if kind == 0:
        return bytes(data[: rng.integers(len(data) + 1)])
    if kind == 1:
        return bytes(data) + rng.bytes(int(rng.integers(1, 64)))
    reach = len(data) if kind == 2 else min(len(data), 96)
    for place in rng.integers(max(reach, 1), size=rng.integers(1, 20 if kind == 2 else 4)):
        data[place : place + 1] = bytes([rng.choice([0, 255, 128, rng.integers(256)])])
    return bytes(data)


def with_faults(entries, seed, share):
    """Drop this share of a bag's messages, repeat as many, and corrupt as many."""
    rng = np.random.default_rng(seed)
    for entry in entries:
        fault = int(rng.random() / share)
        if fault == 2:
            message = entry.message
            entry = entry._replace(message=message._replace(data=corrupted(message.data, rng)))
        yield from [entry] * {0: 0, 1: 2}.get(fault, 1)
