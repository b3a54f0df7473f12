"""Ways to run IR: the reference interpreter, the cache model and native code."""
