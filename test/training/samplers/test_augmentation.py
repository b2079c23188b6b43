import numpy as np
import pytest

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets.labels import Labels
from hmnet_ros.events import Events
from hmnet_ros.training.samplers.augmentation import AffineAugmentation


@pytest.mark.parametrize("seed", range(8))
def test_augmentation_moves_events_pictures_and_boxes_alike(seed):
    augmentation = AffineAugmentation.draw(
        Rng(seed), (64, 48), (64, 48), [0.5, 1, 1.3, 2][seed % 4]
    )
    mask = np.zeros((48, 64), np.uint8)
    mask[18:28, 24:38] = 1
    y, x = np.nonzero(mask)
    events = augmentation.events(Events(x * 0, x, y, x * 0), np.random.default_rng(0))
    labels = Labels(np.array([[24.0, 18, 38, 28]]), np.zeros(1, int), np.zeros(1, bool))
    (box,) = augmentation.labels(labels, 1).boxes.clip(0, [64, 48] * 2)
    y, x = np.nonzero(augmentation.picture(mask, 0))
    for xs, ys in (x, y), (events.x, events.y):
        np.testing.assert_allclose([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], box, atol=1)
