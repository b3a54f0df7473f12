"""`explore`: sliders and menus over a schedule function."""

from __future__ import annotations

import html
import inspect
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import ipywidgets

from tiler.errors import TilerError, quoted
from tiler.schedule import Schedule
from tiler.views.scene import Program, Scene
from tiler_widgets.base import LARGEST_IN_JAVASCRIPT
from tiler_widgets.loop_nest import LoopNest
from tiler_widgets.views import AroundViews, ThreeViews


def explore(function: Callable[..., Program], /, **ranges: Any) -> Exploration:
    """Sliders and menus for the parameters of a function that returns a schedule, over its three views.

    A tuple `(low, high)` or `(low, high, step)` or a `range` gives a slider, a list or a dictionary a menu, and a bool
    a checkbox. Any ipywidgets control serves as it is. Each starts at the function's own default, if that is in range.

    >>> from tiler_widgets import explore
    >>> s0 = tiler.Schedule(tiler.kernels.matmul(37, 29, 23))
    >>> widget = explore(lambda ti=8: s0.tile_to_for("linalg.matmul", {"i": ti}), ti=(1, 37))
    >>> widget.controls["ti"].value = 10
    >>> "10×29×23, last 7×29×23" in widget.svg
    True
    """
    try:
        signature = inspect.signature(function)
        signature.bind(**ranges)
    except (TypeError, ValueError) as error:
        raise TilerError(
            f"explore cannot call its first argument with these ranges: {error}.\n"
            "  Give a function, and a range for each of its parameters: explore(tiled, ti=(1, 64))."
        ) from None
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    return Exploration(function, {name: _control(name, given, defaults.get(name)) for name, given in ranges.items()})


class Exploration(AroundViews):
    """What `explore` returns. `schedule` is that of the last setting that worked; `error` is why this one did not."""

    def __init__(self, function: Callable[..., Program], controls: dict[str, ipywidgets.ValueWidget]) -> None:
        self.controls = controls
        self.schedule: Schedule | None = None
        self.error: Exception | None = None
        self._function = function
        self._views: ThreeViews | None = None
        self._message = ipywidgets.HTML()
        self._pictures = ipywidgets.VBox().add_class("tiler-stack")
        settings = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([settings, self._message, self._pictures])
        self._update()
        for control in controls.values():
            control.observe(self._update, "value")

    @property
    def _loop_nest(self) -> LoopNest:
        if self._views is None:
            raise TilerError(f"no setting has given a schedule yet: {self.error}")
        return self._views.loop_nest

    def _update(self, change: Any = None) -> None:
        try:
            scene = Scene(self._function(**{name: control.value for name, control in self.controls.items()}))
        except Exception as error:  # raised in a callback, it would be lost in the browser's log
            self.error = error
            text = html.escape(f"{type(error).__name__}: {error}")
            self._message.value = f'<div class="tiler-error" role="alert" style="white-space:pre-wrap">{text}</div>'
            self._message.layout.display = None
            self._pictures.add_class("tiler-stale")
            return
        self.schedule, self.error, self._message.value = scene.schedule, None, ""
        self._message.layout.display = "none"
        self._pictures.remove_class("tiler-stale")
        origin = scene.schedule._lineage()[0]
        if self._views is None:
            self._views = ThreeViews(origin, scene.schedule)
            self._pictures.children = [self._views.row, self._views.diff]
        else:
            self._views.load(origin, scene)

    def _static_html(self) -> str:
        setting = ", ".join(f"{name}={control.value!r}" for name, control in self.controls.items())
        pictures = self._views.static_html() if self._views else ""
        return f"<div><code>{html.escape(setting)}</code></div>{self._message.value}{pictures}"


def _control(name: str, given: Any, default: Any) -> ipywidgets.ValueWidget:
    if isinstance(given, ipywidgets.ValueWidget):
        return given
    look = {"description": name, "style": {"description_width": "initial"}, "layout": {"margin": "2px 16px 2px 4px"}}
    if isinstance(given, bool):
        return ipywidgets.Checkbox(given, **look)
    is_slider = isinstance(given, tuple) and len(given) in (2, 3) and all(isinstance(n, Integral) for n in given)
    if is_slider and given[2:] != (0,):
        given = range(given[0], given[1] + 1, *given[2:])
    if isinstance(given, range) and given and given.step > 0 and max(-given[0], given[-1]) <= LARGEST_IN_JAVASCRIPT:
        start = default if isinstance(default, int) and default in given else given[(len(given) - 1) // 2]
        return ipywidgets.IntSlider(start, min=given[0], max=given[-1], step=given.step, **look)
    listed = given.tolist() if hasattr(given, "tolist") else given
    if not is_slider and isinstance(listed, list | tuple | Mapping) and listed:
        pairs = listed.items() if isinstance(listed, Mapping) else ((value, value) for value in listed)
        options = [(str(label), value) for label, value in pairs]
        index = next((at for at, (_, value) in enumerate(options) if value == default), 0)
        return ipywidgets.Dropdown(options=options, index=index, **look)
    raise TilerError(
        f"explore cannot make a control from {name}={quoted(given)}.\n"
        "  Give (low, high) with low <= high for a slider, or a list of choices for a menu."
    )
