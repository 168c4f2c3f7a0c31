raise ImportError("kiln-apex has no apex.transformer.utils. Use megatron.core")
