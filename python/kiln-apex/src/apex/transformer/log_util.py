raise ImportError("kiln-apex has no apex.transformer.log_util. Use megatron.core")
