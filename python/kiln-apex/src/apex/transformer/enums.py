"""The kinds of a transformer's parts."""

from enum import Enum

LayerType = Enum("LayerType", "encoder decoder")
AttnType = Enum("AttnType", "self_attn cross_attn")
AttnMaskType = Enum("AttnMaskType", "padding causal")
ModelType = Enum("ModelType", "encoder_or_decoder encoder_and_decoder")
