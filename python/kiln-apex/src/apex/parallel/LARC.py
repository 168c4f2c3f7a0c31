raise ImportError("kiln-apex has no apex.parallel.LARC. Use apex.optimizers.FusedLAMB, or LARS from timm")
