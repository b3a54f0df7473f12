"""Solutions to lesson 11."""


def solve_tight_memory(start):
    """11a. Only height reduces the repeats, so take the least width allowed: (16 + 2) × 8 floats are 576 bytes."""
    fused = start.fuse(start.match(attributes="blur_y"), {"y": 16, "x": 8})
    return fused.apply_patterns(patterns=["tensor.fold_tensor_empty"])


def solve_free_lunch(start):
    """11b. blur_x has no halo along x, so cuts there are free: once for the threads, and again for the cache."""
    shared = start.fuse(start.match(attributes="blur_y"), {"x": 64}, use_forall=True)
    return shared.fuse(shared.tiled, {"x": 8})
