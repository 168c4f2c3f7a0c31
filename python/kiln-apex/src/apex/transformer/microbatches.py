raise ImportError("kiln-apex has no apex.transformer.microbatches. Use megatron.core")
