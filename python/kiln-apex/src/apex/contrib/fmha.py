raise ImportError("kiln-apex has no apex.contrib.fmha. Use torch.nn.functional.scaled_dot_product_attention")
