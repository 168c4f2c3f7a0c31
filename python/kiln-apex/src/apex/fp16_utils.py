raise ImportError("kiln-apex has no apex.fp16_utils. Use torch.amp")
