"""Importing the modules that actors need, before they run."""

import contextlib
import gc
import importlib
from collections.abc import Sequence

YOUNG_OBJECTS = 10_000  # allocations between garbage collections; at the default 700, little is garbage


def preload(modules: Sequence[str]) -> None:
    gc.disable()  # nearly all that an import makes is kept, so collecting would only take time
    for module in modules:
        with contextlib.suppress(Exception):  # the actor that needs the module will report this
            importlib.import_module(module)
    gc.freeze()  # or each child's first full collection would copy every page
    gc.set_threshold(YOUNG_OBJECTS)
    gc.enable()
