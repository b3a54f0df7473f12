"""Rewrites of IR, one file each. They know nothing of schedules, handles or scripts."""
