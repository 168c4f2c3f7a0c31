raise ImportError("kiln-apex has no apex.transformer.pipeline_parallel. Use megatron.core")
