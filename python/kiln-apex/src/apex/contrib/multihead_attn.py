raise ImportError("kiln-apex has no apex.contrib.multihead_attn. Use torch.nn.MultiheadAttention")
