"""Transform ops that make parameters, label ops and report."""

from __future__ import annotations

from tiler.dialects.transform.base import TransformOp
from tiler.ir import OpaqueType, kinds
from tiler.ir.fields import attribute, flag, operand, optional_attribute, optional_operand, result


class ParamConstant(TransformOp, name="transform.param.constant"):
    value = attribute(kinds.ANY)
    param = result()
    format = "$value attr-dict -> type($param)"


class NumAssociations(TransformOp, name="transform.num_associations"):
    handle = operand()
    number = result()
    format = "$handle attr-dict : signature"
    handle_types = {"number": OpaqueType("!transform.param<i64>")}


class Annotate(TransformOp, name="transform.annotate"):
    target = operand()
    param = optional_operand()
    name_ = attribute(kinds.STRING, key="name")
    format = "$target $name_ attr-dict {{= $param}} : type($target){{, type($param)}}"


class Print(TransformOp, name="transform.print"):
    target = optional_operand()
    title = optional_attribute(kinds.STRING, "name")
    assume_verified = flag()
    use_local_scope = flag()
    skip_regions = flag()
    format = "$target attr-dict {{: type($target)}}"


class EmitRemarkAt(TransformOp, name="transform.debug.emit_remark_at"):
    at = operand()
    message = attribute(kinds.STRING)
    format = "$at, $message attr-dict : type($at)"


class EmitParamAsRemark(TransformOp, name="transform.debug.emit_param_as_remark"):
    param = operand()
    anchor = optional_operand()
    message = optional_attribute(kinds.STRING)
    format = "$param{{, $message}} {{at $anchor}} attr-dict : type($param){{, type($anchor)}}"


class Verify(TransformOp, name="transform.verify"):
    target = operand()
    format = "$target attr-dict : type($target)"
