raise ImportError("kiln-apex has no apex.contrib.torchsched. Use the default backend of torch.compile")
