"""HMNet (Hamaguchi et al., CVPR 2023) as plain, batched, differentiable torch modules."""

from hmnet_ros.models.hmnet.architecture import VARIANTS, Architecture
from hmnet_ros.models.hmnet.backbone import CYCLE, WARM_UP_STEPS, Z3_DELAY_STEPS, Images, State
from hmnet_ros.models.hmnet.esca import EventTokens, batch_tokens, tokenise
from hmnet_ros.models.hmnet.inputs import InputStream, batch_inputs
from hmnet_ros.models.hmnet.network import HMNet, ModelSpec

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
