"""Local rewrites in named sets, one file a topic, and the driver that applies them."""
