raise ImportError("kiln-apex has no apex.contrib.bottleneck. Use the Bottleneck of torchvision")
