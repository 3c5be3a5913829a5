"""Which call of Unsafe a compiled instruction is. The JIT makes it a bare load or store, with no frame or record."""
