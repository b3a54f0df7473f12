"""The transform dialect: the syntax of scripts. What each op does stands in `tiler.schedule.steps`."""
