"""`Schedule`, its handles and recorded steps, and scripts in and out."""

import importlib
import pkgutil

from tiler.schedule.declare import METHODS
from tiler.schedule.records import Handle, Step
from tiler.schedule.schedule import Schedule

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
for _name, _method in METHODS.items():
    setattr(Schedule, _name, _method)
