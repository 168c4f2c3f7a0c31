raise ImportError("kiln-apex has no apex.RNN. Use torch.nn.LSTM or torch.nn.GRU")
