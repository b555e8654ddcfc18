"""Rules for the `stablehlo` and `chlo` dialects. Each module here is a family.

They follow LiteRT's kernel where it has one, and the StableHLO specification where it has none.
Where XLA differs from LiteRT, a rule names the attribute `runtime`, which the MLIR reader sets.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
