"""What can be decided about IR without running it: aliasing, footprints, dependences and legality."""
