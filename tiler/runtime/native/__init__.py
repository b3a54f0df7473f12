"""Native code: a bufferized module becomes LLVM IR, which llvmlite compiles. See docs/native.md."""
