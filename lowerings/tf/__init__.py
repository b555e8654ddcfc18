"""Rules for the `tf` dialect, as TensorFlow's CPU kernels do it. Each module here is a family."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
