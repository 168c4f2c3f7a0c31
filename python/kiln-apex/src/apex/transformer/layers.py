raise ImportError("kiln-apex has no apex.transformer.layers. Use apex.normalization")
