"""Schedules as pictures, by pure functions."""
