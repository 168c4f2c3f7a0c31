raise ImportError("kiln-apex has no apex.transformer.amp. Use torch.amp.GradScaler")
