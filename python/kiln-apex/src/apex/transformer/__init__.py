"""A transformer's fused functions. Its parallelism is left out, and lives on in Megatron-LM."""

from apex.transformer import functional
from apex.transformer.enums import AttnMaskType, AttnType, LayerType

__all__ = ["AttnMaskType", "AttnType", "LayerType", "functional"]
