"""Transform ops that find ops in the payload."""

from __future__ import annotations

from tiler.dialects.transform.base import TransformOp
from tiler.ir import kinds
from tiler.ir.fields import operand, optional_attribute, result


class Match(TransformOp, name="transform.structured.match"):
    inside = operand()
    name_ = optional_attribute(kinds.list_of(kinds.STRING), "ops")
    attributes = optional_attribute(kinds.DICTIONARY, "op_attrs")
    matched = result()
    format = "{{ops{$name_ } }} {{attributes $attributes}} in $inside attr-dict : signature"
