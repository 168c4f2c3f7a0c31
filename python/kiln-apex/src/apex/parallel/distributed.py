raise ImportError("kiln-apex has no apex.parallel.distributed. Use torch.nn.parallel.DistributedDataParallel")
