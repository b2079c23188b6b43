"""The random number generator of the simulation and of training."""

from __future__ import annotations

import math
import random


class Rng(random.Random):
    """Python's generator, which draws single numbers several times faster than NumPy's."""

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        """A number from ``low`` to ``high`` whose logarithm is uniformly distributed."""
        return low * math.exp(self.random() * math.log(high / low))

    def around(self, half_range: float) -> float:
        """A uniform number from ``-half_range`` to ``half_range``."""
        return self.uniform(-half_range, half_range)

    def sign(self) -> int:
        return self.choice((-1, 1))

    def child_seed(self) -> int:
        """A seed for another generator."""
        return self.getrandbits(63)
