"""The Python side of support.ll, which is compiled once in a process."""

from __future__ import annotations

import ctypes
import functools
import re
import sys
from importlib import resources

from tiler.runtime.llvm.jit import MachineCode

MAX_NUMBERS = 48  # in the message of one failed check

DECLARATIONS = """\
declare noalias align 64 ptr @tiler_allocate(ptr, i64) nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)
declare void @tiler_free(ptr, ptr) nounwind
declare ptr @tiler_mark(ptr) nounwind
declare void @tiler_sweep(ptr, ptr, ptr, i64) nounwind
declare ptr @tiler_global(ptr, i64) nounwind willreturn memory(none)
declare i64 @tiler_stack_used(ptr) nounwind
declare void @tiler_fail(ptr, i64, ptr, i64) nounwind cold
declare i1 @tiler_poll(ptr) nounwind cold memory(argmem: readwrite, inaccessiblemem: readwrite)
declare i1 @tiler_parallel(ptr, ptr, ptr, i64) nounwind
"""

# As NumPy does for large arrays. Faulting in small pages would take longer than many kernels do.
_HUGE_PAGES = """
declare i32 @madvise(ptr, i64, i32)
define internal void @prefer_huge_pages(ptr %start, i64 %bytes) {
  %large = icmp sge i64 %bytes, 4194304
  br i1 %large, label %advise, label %done
advise:
  %page = call ptr @llvm.ptrmask.p0.i64(ptr %start, i64 -4096)
  call i32 @madvise(ptr %page, i64 %bytes, i32 14)
  br label %done
done:
  ret void
}"""
_NO_HUGE_PAGES = "define internal void @prefer_huge_pages(ptr %start, i64 %bytes) { ret void }"


class Run(ctypes.Structure):
    """`%run`: what the threads of one call share."""

    _fields_ = [
        ("status", ctypes.c_int64),
        ("threads", ctypes.c_int64),
        ("allowance", ctypes.c_int64),
        ("globals", ctypes.c_void_p),
        ("kept", ctypes.c_void_p),
        ("numbers", ctypes.c_int64 * MAX_NUMBERS),
    ]


class Support:
    def __init__(self) -> None:
        text = resources.files(__package__).joinpath("support.ll").read_text("utf-8")
        python = {
            name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
            for name in re.findall(r"^declare \w+ @(Py\w+)", text, re.M)
        }
        self.code = MachineCode(text + (_HUGE_PAGES if sys.platform == "linux" else _NO_HUGE_PAGES), python)
        self.addresses = {name: self.code.address(name) for name in re.findall(r"@(\w+)", DECLARATIONS)}
        pointer = ctypes.c_void_p
        # PYFUNCTYPE keeps the GIL, which `tiler_enter` releases itself, and raises what a signal handler raised.
        self.enter = ctypes.PYFUNCTYPE(None, pointer, pointer, pointer)(self.code.address("tiler_enter"))
        self.finish = ctypes.PYFUNCTYPE(None, pointer)(self.code.address("tiler_finish"))


support = functools.cache(Support)
