"""The few kinds of random draw that scenes are made of."""

from __future__ import annotations

import math
import random


class Rng(random.Random):
    """Python's generator, which draws single numbers several times faster than NumPy's."""

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        """Log-uniform: as likely to be halved as doubled."""
        return low * math.exp(self.random() * math.log(high / low))

    def around(self, half_range: float) -> float:
        return self.uniform(-half_range, half_range)

    def sign(self) -> int:
        return self.choice((-1, 1))

    def child_seed(self) -> int:
        """A seed for another generator."""
        return self.getrandbits(63)
