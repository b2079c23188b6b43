import numpy as np
from dataset_writers import white_cards

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import find_dataset
from hmnet_ros.training.samplers.collages import CollageGenerator


def test_the_boxes_of_a_moving_collage_stay_on_their_objects(tmp_path):
    collages, shares = CollageGenerator(find_dataset(white_cards(tmp_path))), []
    for seed in range(40):
        collage = collages.generate(Rng(seed), (224, 160), 0.3)
        for view in map(collage.render, (0, 0.3)):
            for x1, y1, x2, y2 in view.boxes[view.visible > 0.99].round().astype(int):
                shares.append((view.brightness[y1:y2, x1:x2] > 0.005).mean())
    assert len(shares) > 40
    assert np.percentile(shares, 10) > 0.85
