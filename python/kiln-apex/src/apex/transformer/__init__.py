"""A transformer's fused functions. Its parallelism is left out, and lives on in Megatron-LM."""

from functools import partial

from _kiln_apex.packages import submodule_of
from apex.transformer import functional
from apex.transformer.enums import AttnMaskType, AttnType, LayerType

__all__ = ["AttnMaskType", "AttnType", "LayerType", "functional"]
__getattr__ = partial(submodule_of, __name__)
