"""The image encoder's first weights, from the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch
import torch

from hmnet_ros.errors import ModelError
from hmnet_ros.models.hmnet.encoder import ImageEncoder
from hmnet_ros.models.weights import renamed
from hmnet_ros.training.settings import MOBILENET

_RENAMES = (
    (r"^conv_stem", "stem.frame"),
    (r"^bn1", "stem.bn"),
    (r"^blocks\.0", "stem.blocks"),
    (r"^blocks\.1", "fine"),
    (r"^blocks\.2", "middle"),
    (r"^blocks\.3", "coarse"),
    (r"\.bn1\.", ".bn."),
)
_OURS = ("pyramid.", "stem.events.")


@torch.no_grad()
def load_pretrained(encoder: ImageEncoder, source: str) -> None:
    """``source`` names a repository on the hub, or a safetensors file in timm's layout."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(source).expanduser()
        file = path if path.is_file() else hf_hub_download(source, "model.safetensors")
        theirs = {renamed(k, _RENAMES): v for k, v in safetensors.torch.load_file(file).items()}
        grey = theirs["stem.frame.weight"] = theirs["stem.frame.weight"].sum(1, keepdim=True)
        for name, ours in encoder.state_dict().items():
            if not name.startswith(_OURS):
                ours.copy_(theirs[name])
    except Exception as error:  # the hub's client raises those of its HTTP library too
        cause = " ".join(str(error).split())[:200]
        raise ModelError(
            f"cannot load the pretrained encoder {source} ({cause}): give --pretrained the path "
            f"of the model.safetensors of {MOBILENET}, or use --start-from det-nano"
        ) from error
    # Summed polarities resemble a picture's edges, so the pretrained filters suit them too.
    encoder.stem.events.weight.mul_(0.3)[:, 1:2] += grey / 2
