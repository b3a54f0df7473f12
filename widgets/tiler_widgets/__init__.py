"""Widgets that draw schedules in a notebook."""
