import numpy as np
from dataset_writers import pictures_with_maps

from hmnet_ros.common.rng import Rng
from hmnet_ros.datasets import find_dataset
from hmnet_ros.training.samplers.picture_maps import PictureViews


def test_a_thing_keeps_its_height_in_metres_however_its_picture_is_scaled(tmp_path):
    views = PictureViews(find_dataset(pictures_with_maps(tmp_path), task="depth"), focal_px=260)
    for seed in range(6):
        view = views.generate(Rng(seed), (336, 256), 0.2).render(0.05 * (seed % 3))
        card = view.depth_m == view.depth_m.min()
        assert view.brightness[card].mean() > 0.9
        assert np.isclose(np.sqrt(card.sum()) * view.depth_m.min() / 260, 2, rtol=0.05)
