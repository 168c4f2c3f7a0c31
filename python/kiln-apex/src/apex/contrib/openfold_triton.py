raise ImportError("kiln-apex has no apex.contrib.openfold_triton. Use OpenFold's own modules")
