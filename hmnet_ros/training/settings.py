"""The settings of a training run, in groups. Options and YAML keys are the fields' own names."""

from __future__ import annotations

from dataclasses import dataclass

from hmnet_ros.common.settings import Settings, setting
from hmnet_ros.common.tasks import TASKS
from hmnet_ros.models import ceutrack, hmnet
from hmnet_ros.simulation.world.camera import RIGS

MOBILENET = "timm/mobilenetv4_conv_small.e2400_r224_in1k"


@dataclass(frozen=True)
class ModelSettings(Settings):
    """The model to train, and its first weights."""

    task: str = setting("detection", "The task that the model learns.", choices=tuple(TASKS))
    variant: str = setting(
        "nano",
        "The architecture of a new model. For an HMNet, nano is small, mobile is the bundled "
        "model's, with an image encoder, and B1, L1, B3, L3, B3-fuse and L3-fuse are the paper's. "
        "A tracker is nano, paper or released. With start_from, that model's architecture is used "
        "instead.",
        choices=tuple(hmnet.VARIANTS | ceutrack.VARIANTS),
    )
    start_from: str = setting(
        "",
        "The name or path of a model to fine-tune. The run takes its architecture, and those of "
        "its weights that fit the task and the classes.",
    )
    pretrained: str = setting(
        MOBILENET,
        "Where a new model of the mobile variant gets its image encoder's weights: a name on the "
        "Hugging Face hub, or a safetensors file. An empty text starts from random weights.",
    )
    readout: int = setting(
        0,
        "How many channels an HMNet's readouts, neck and head have: a multiple of 16 for nano and "
        "mobile, and otherwise of 32. If this changes their width, they start from random "
        "weights. 0 keeps the architecture's own width.",
        limits=(0, 1024),
    )
    add_frames: bool = setting(
        False,
        "Add a branch for RGB frames to an HMNet that reads only events. The model must have "
        "three memories.",
    )


@dataclass(frozen=True)
class FreezeSettings(Settings):
    """Which parts of the model are trained."""

    stills: bool = setting(
        False,
        "Train only the layers that read single frames, which is much cheaper than training on "
        "streams. These are the mobile variant's image encoder and what turns its features into "
        "boxes or maps, or else a segmenter's frame detail branch, which is added if the model "
        "has none.",
    )
    freeze_detail: bool = setting(
        False,
        "Freeze the layers that stills trains, and train all others.",
    )
    freeze_encoder: bool = setting(
        False,
        "Freeze the mobile variant's image encoder. The layers that turn its features into boxes "
        "or maps are still trained.",
    )
    keep_heads: bool = setting(
        False,
        "Keep the heads that the start_from model has for other tasks, so that one process can "
        "still run them all. The image encoder and the memories, which they share, are frozen.",
    )
    freeze_norm: bool = setting(
        False,
        "Keep the statistics of batch normalisation fixed, and turn dropout off. Use this when "
        "fine-tuning with a small batch.",
    )


@dataclass(frozen=True)
class DataSettings(Settings):
    """What the model is trained and validated on."""

    dataset: str = setting(
        "",
        "The data to train on: a split of one of the papers' datasets, a folder that "
        "`hmnet label` wrote, or labelled pictures in COCO folders or archives. Without it, the "
        "model trains on generated scenes.",
    )
    classes: str = setting(
        "",
        "The classes to learn from labelled pictures, each made of some of the dataset's classes, "
        "as in car=car+bus+truck,pedestrian=person,rider. By default they are the dataset's own.",
    )
    validation: str = setting(
        "", "A second dataset, on which an HMNet is scored during the run. The scores are logged."
    )
    validate_every: int = setting(
        1000,
        "How many iterations pass between two scores on the validation dataset. The model is "
        "also scored at the end.",
        limits=(1, 1e8),
    )
    generated_share: float = setting(
        0.0,
        "The share of an HMNet's training that uses generated scenes although a dataset is given. "
        "It keeps a fine-tuned model from forgetting what the dataset does not show.",
        limits=(0, 1),
    )
    share_without_frames: float = setting(
        0.4,
        "The share of an HMNet's training clips whose frames are withheld, so that the model also "
        "learns to work from events alone.",
        limits=(0, 1),
    )
    replays: float = setting(
        2.5,
        "How many times each simulated clip, or each part of a tracking video, is used on "
        "average. A higher value spends less time making data, and gives less variety.",
        limits=(1, 1e6),
    )
    full_size_share: float = setting(
        0.3,
        "The share of an HMNet's batches of generated scenes or pictures that show the whole "
        "sensor. The others show a crop, which is cheaper. The share rises during the run, from "
        "0 to twice this value.",
        limits=(0, 1),
    )


@dataclass(frozen=True)
class ClipSettings(Settings):
    """How an HMNet's training clips are cut from a dataset of event recordings."""

    segment_steps: int = setting(
        40,
        "How many steps of 5 ms a segment of a clip has. Gradients flow back through one segment, "
        "and each segment is one iteration.",
        limits=(28, 2000),
    )
    segments: int = setting(
        1,
        "How many segments a clip has. The memories carry over from one segment to the next.",
        limits=(1, 100),
    )
    zoom: float = setting(
        1.0,
        "Each clip is enlarged or shrunk at random by up to this factor. 1 keeps its size.",
        limits=(1, 4),
    )
    crop: float = setting(
        1.0,
        "The share of the sensor's width and height that a clip shows. A smaller crop trains "
        "faster.",
        limits=(0.1, 1),
    )
    least_box: float = setting(
        12.0,
        "A labelled box whose diagonal is shorter than this, after zooming, counts as background.",
        "px",
        (1, 1000),
    )
    most_events: int = setting(
        100_000_000,
        "A clip with more events than this is thinned at random to about this many, which bounds "
        "the memory that it takes.",
        limits=(1, 1e10),
    )


@dataclass(frozen=True)
class SceneSettings(Settings):
    """How scenes are generated."""

    imagery: str = setting(
        "",
        "A folder of photographs with COCO labels, which generated scenes use as textures and "
        "cut-outs. Without it, all textures are procedural.",
    )
    rig: str = setting(
        "any",
        "How the camera is mounted and moved in generated scenes. any draws a rig for each scene.",
        choices=("any", *RIGS),
    )
    lens: float = setting(
        0.0,
        "The focal length in generated scenes, divided by the sensor's width. 0 draws one for "
        "each scene.",
        limits=(0, 10),
    )
    furniture: int = setting(
        0,
        "Up to this many poles, signs and trees are added to each generated scene, along with "
        "more fences. It gives a segmenter more examples of these rare classes.",
        limits=(0, 100),
    )

    queue_share: float = setting(
        0.0,
        "The share of generated scenes that have rows of cars and lorries close to the camera.",
        limits=(0, 1),
    )


@dataclass(frozen=True)
class LossSettings(Settings):
    """Additions to the paper's losses."""

    class_balance: float = setting(
        0.0,
        "How much the segmentation loss favours rare classes and small things. 0 weights all "
        "pixels equally, as the paper does, and 0.25 is a good start. Above 0, a soft IoU loss is "
        "added.",
        limits=(0, 1),
    )
    sky_weight: float = setting(
        0.0,
        "The weight of a depth loss that draws pixels beyond the model's range, such as the sky, "
        "to the far end of the range. 0 ignores those pixels, as the paper does.",
        limits=(0, 1),
    )


@dataclass(frozen=True)
class OptimisationSettings(Settings):
    """How the weights are updated."""

    optimiser: str = setting(
        "muon",
        "muon uses Muon for the weight matrices and AdamW for the rest, with a learning rate that "
        "rises, holds and then falls. adamw uses AdamW with a cosine schedule, as the paper does.",
        choices=("muon", "adamw"),
    )
    iterations: int = setting(
        4100,
        "How many optimiser steps the run takes. It is the only setting that may change when a "
        "run is resumed.",
        limits=(1, 1e8),
    )
    batch: int = setting(
        32,
        "How many clips, pictures or tracking pairs a batch holds, over all processes together. "
        "It must be a multiple of twice the number of processes.",
        limits=(2, 4096),
    )
    learning_rate: float = setting(
        6e-3, "The learning rate at the peak of its schedule.", limits=(1e-7, 1)
    )
    precision: str = setting(
        "float32",
        "The number format of the forward pass. bfloat16 is faster on a processor that supports "
        "it, and slower on others. The weights are always float32.",
        choices=("float32", "bfloat16"),
    )
    seed: int = setting(
        0, "The random seed, which decides the first weights and all data.", limits=(0, 1e6)
    )
