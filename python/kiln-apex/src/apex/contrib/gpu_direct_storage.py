raise ImportError("kiln-apex has no apex.contrib.gpu_direct_storage. Use torch.cuda.gds")
