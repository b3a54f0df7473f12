"""`python -m tiler`."""

import sys

from tiler.cli import main

sys.exit(main())
