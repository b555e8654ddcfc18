"""Rules for the `stablehlo` ops that a `.tflite` file can hold. Each module here is a family.

They follow LiteRT's kernel where it has one, and the StableHLO specification where it has none.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
