raise ImportError("kiln-apex has no apex.transformer.testing. Use megatron.core")
