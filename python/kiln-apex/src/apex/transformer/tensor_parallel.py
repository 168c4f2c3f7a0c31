raise ImportError("kiln-apex has no apex.transformer.tensor_parallel. Use megatron.core")
