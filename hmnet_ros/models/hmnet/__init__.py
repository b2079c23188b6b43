"""HMNet (Hamaguchi et al., CVPR 2023) as plain, batched, differentiable torch modules."""

from typing import TYPE_CHECKING

from hmnet_ros.common.imports import on_first_use
from hmnet_ros.models.hmnet.architecture import VARIANTS, Architecture, ModelSpec
from hmnet_ros.models.hmnet.schedule import CYCLE, WARM_UP_STEPS, Z3_DELAY_STEPS, State

if TYPE_CHECKING:
    from hmnet_ros.models.hmnet.backbone import Images, batch_inputs
    from hmnet_ros.models.hmnet.esca import EventTokens, batch_tokens
    from hmnet_ros.models.hmnet.inputs.stream import InputStream, tokenise
    from hmnet_ros.models.hmnet.network import HMNet
else:
    __getattr__ = on_first_use(
        __name__,
        InputStream="inputs.stream",
        tokenise="inputs.stream",
        Images="backbone",
        batch_inputs="backbone",
        EventTokens="esca",
        batch_tokens="esca",
        HMNet="network",
    )

__all__ = [
    "CYCLE",
    "VARIANTS",
    "WARM_UP_STEPS",
    "Z3_DELAY_STEPS",
    "Architecture",
    "EventTokens",
    "HMNet",
    "Images",
    "InputStream",
    "ModelSpec",
    "State",
    "batch_inputs",
    "batch_tokens",
    "tokenise",
]
