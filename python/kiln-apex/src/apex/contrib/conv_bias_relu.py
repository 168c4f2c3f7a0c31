raise ImportError("kiln-apex has no apex.contrib.conv_bias_relu. Use torch.nn.functional.conv2d")
