"""Text to IR and back, with no knowledge of any op."""

from tiler.syntax.parser import Argument, Parser, Reader
from tiler.syntax.printer import Printer, print_lines, print_op
