"""`Schedule`, its handles and recorded steps, and scripts in and out."""

from tiler.schedule.records import Handle, Step
from tiler.schedule.schedule import Schedule
