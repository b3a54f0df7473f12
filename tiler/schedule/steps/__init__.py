"""The steps and queries of a schedule, by topic."""
