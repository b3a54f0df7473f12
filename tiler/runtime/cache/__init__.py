"""The cache model. `docs/cache-model.md` states it."""

from tiler.runtime.cache.geometry import Cache
