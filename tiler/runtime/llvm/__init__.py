"""Writing LLVM IR and loading it as machine code, for native code and the cache model alike."""
