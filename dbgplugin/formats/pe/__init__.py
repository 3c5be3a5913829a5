"""Windows' executables and DLLs. An address here is an RVA: an offset from where the image is loaded."""
