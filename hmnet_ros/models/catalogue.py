"""The 24 checkpoints that HMNet's authors published, with the constants that belong to each."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hmnet_ros.models.hmnet import VARIANTS, ModelSpec

RELEASE_URL = "https://github.com/hamarh/HMNet_pth/releases/download/v0.2.0"
LICENCE = "CC BY-SA 4.0, by Hamaguchi et al. (AIST)"

_ANY = VARIANTS["B1"]
DATASETS = {
    "gen1": ModelSpec(_ANY, ("car", "pedestrian"), (304, 240), "GEN1 (real driving)"),
    "dsec": ModelSpec(
        _ANY,
        (
            "background", "building", "fence", "person", "pole", "road",
            "sidewalk", "vegetation", "car", "wall", "traffic sign",
        ),
        (640, 440),
        "DSEC-Semantic (real driving)",
        task="segmentation",
        image_mean=(78.32271813, 82.63940533, 86.36723003),
        image_std=(68.91888093, 73.94419327, 79.91293315),
    ),
    "mvsec": ModelSpec(
        _ANY,
        (),
        (346, 260),
        "Eventscape, then MVSEC (real driving, DAVIS346)",
        task="depth",
        depth_range_m=(1.978, 80.0),
        lens=224 / 346,  # the calibration of the left camera in the drives by day
        image_mean=(94.386783,),
        image_std=(52.621100,),
        grey_frames=True,
    ),
    "eventscape": ModelSpec(
        _ANY,
        (),
        (512, 256),
        "Eventscape (rendered driving)",
        task="depth",
        depth_range_m=(3.346, 1000.0),
        lens=0.5,  # CARLA's default of 90 degrees; the dataset itself states no field of view
        image_mean=(93.693515, 94.399027, 96.141395),
        image_std=(53.938046, 52.463300, 54.016670),
    ),
}  # fmt: skip
_INITIAL_MEMORY_PER_CELL = {"gen1"}
"""The other datasets' models learned one initial state that all cells share."""


def published_spec(dataset: str, variant: str) -> ModelSpec:
    spec, architecture = DATASETS[dataset], VARIANTS[variant]
    if dataset not in _INITIAL_MEMORY_PER_CELL:
        architecture = replace(architecture, initial_grid=(1, 1))
    return replace(spec, architecture=architecture)


@dataclass(frozen=True)
class Published:
    file_name: str
    spec: ModelSpec
    accuracy: str
    """As the authors report it."""


_PLAIN = ("B1", "L1", "B3", "L3")
_ALL = (*_PLAIN, "B3-fuse", "L3-fuse")
# Dataset, the ends of our name and of theirs, variants, metric, and each variant's score.
_RELEASE = (
    ("gen1", "", "_tbptt", _PLAIN, "mAP {}%", (45.5, 47.0, 45.2, 47.1)),
    ("gen1", "-stage1", "", _PLAIN, "not given; saw only 200 ms clips", (0,) * 4),
    ("dsec", "", "", _PLAIN, "mIoU {}%", (51.2, 55.0, 53.9, 57.1)),
    ("mvsec", "", "", _ALL, "AbsRel {:.3f} by day", (0.385, 0.310, 0.270, 0.254, 0.252, 0.230)),
    ("eventscape", "", "", _ALL, "AbsRel {:.3f}", (0.686, 0.586, 0.623, 0.755, 0.488, 0.484)),
)
PUBLISHED = {
    f"{dataset}-{variant.lower()}{ours}": Published(
        f"{dataset}_hmnet_{variant.replace('-fuse', '_fuse_rgb')}{theirs}.pth",
        published_spec(dataset, variant),
        metric.format(score),
    )
    for dataset, ours, theirs, variants, metric, scores in _RELEASE
    for variant, score in zip(variants, scores, strict=True)
}
