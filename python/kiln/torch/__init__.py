"""kiln's operations for PyTorch: functions with gradients, modules and optimizers.

Importing this registers the operators `torch.ops.kiln.*`, and touches no GPU.
"""

import torch as _torch

if _torch.__version__ < "2.4":
    raise ImportError(f"kiln.torch needs PyTorch 2.4 or later, but this is {_torch.__version__}")

from kiln.torch._attention import attention, scaled_dot_product_attention
from kiln.torch._channel_norm import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    SyncBatchNorm,
    batch_norm,
    group_norm,
)
from kiln.torch._clipping import clip_grad_norm_
from kiln.torch._conv import Conv2d, bottleneck, conv2d
from kiln.torch._dense import MLP, Linear, linear, linear_gelu_linear
from kiln.torch._index import index_multiply
from kiln.torch._loss import CrossEntropyLoss, FocalLoss, cross_entropy, focal_loss
from kiln.torch._norm import LayerNorm, RMSNorm, add_layer_norm, add_rms_norm, layer_norm, rms_norm
from kiln.torch._optimizer import Optimizer
from kiln.torch._optimizers import LAMB, SGD, Adagrad, Adam, AdamW, NovoGrad
from kiln.torch._peers import PeerPool, connect_neighbours, halo_exchange_
from kiln.torch._rope import RotaryEmbedding, rope
from kiln.torch._safetensors import load_safetensors
from kiln.torch._softmax import Softmax, softmax
from kiln.torch._swap import SwappedRMSNorm, swap_norms
from kiln.torch._transducer import TransducerJoint, TransducerLoss, transducer_joint, transducer_loss

__all__ = [
    "LAMB",
    "MLP",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv2d",
    "CrossEntropyLoss",
    "FocalLoss",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "NovoGrad",
    "Optimizer",
    "PeerPool",
    "RMSNorm",
    "RotaryEmbedding",
    "Softmax",
    "SwappedRMSNorm",
    "SyncBatchNorm",
    "TransducerJoint",
    "TransducerLoss",
    "add_layer_norm",
    "add_rms_norm",
    "attention",
    "batch_norm",
    "bottleneck",
    "clip_grad_norm_",
    "connect_neighbours",
    "conv2d",
    "cross_entropy",
    "focal_loss",
    "group_norm",
    "halo_exchange_",
    "index_multiply",
    "layer_norm",
    "linear",
    "linear_gelu_linear",
    "load_safetensors",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
    "softmax",
    "swap_norms",
    "transducer_joint",
    "transducer_loss",
]

# A pickled model names its classes, and must not depend on the files that they are in.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
