"""Damage of the kinds that messages and files meet."""

import numpy as np


def mangled(data, rng):
    """Cut short, grown, or with bytes changed, mostly among the first, which steer a parser."""
    data, kind = bytearray(data), rng.integers(5)
    if kind == 0:
        return bytes(data[: rng.integers(len(data) + 1)])
    if kind == 1:
        return bytes(data) + rng.bytes(int(rng.integers(1, 64)))
    reach = len(data) if kind == 2 else min(len(data), 96)
    for place in rng.integers(max(reach, 1), size=rng.integers(1, 20 if kind == 2 else 4)):
        data[place : place + 1] = bytes([rng.choice([0, 255, 128, rng.integers(256)])])
    return bytes(data)


def with_faults(deliveries, seed, share):
    """This share of the messages is dropped, as many are repeated, and as many damaged."""
    rng = np.random.default_rng(seed)
    for delivery in deliveries:
        lot = int(rng.random() / share)
        if lot == 2:
            message = delivery.message
            delivery = delivery._replace(message=message._replace(data=mangled(message.data, rng)))
        yield from [delivery] * {0: 0, 1: 2}.get(lot, 1)
