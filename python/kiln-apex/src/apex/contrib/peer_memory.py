raise ImportError("kiln-apex has no apex.contrib.peer_memory. Use torch.distributed.batch_isend_irecv")
