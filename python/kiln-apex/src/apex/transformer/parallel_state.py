raise ImportError("kiln-apex has no apex.transformer.parallel_state. Use megatron.core")
