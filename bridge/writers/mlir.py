"""StableHLO and MHLO text."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.extend.mlir import deserialize_portable_artifact
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import mhlo, stablehlo

from bridge.ir import Node
from bridge.program import Program, State

_PLAIN = "inline,func.func(chlo-legalize-to-stablehlo),cse"
PIPELINES = {"stablehlo": _PLAIN, "mhlo": f"{_PLAIN},stablehlo-legalize-to-hlo"}
_PLATFORMS = {"canonical": "cpu", "cpu": "cpu", "gpu": "cuda", "tpu": "tpu"}


def lower(program: Program, arguments: Sequence[Any], state: State, dialect: str) -> str:
    """`main` takes the inputs and then the state, and returns the outputs and the new state.

    An output whose size depends on the data is padded, and its size follows the other outputs.
    """
    scopes: dict[str, Node] = {}

    def main(*flat: Any) -> tuple[Any, ...]:
        variables = dict(zip(state, flat[len(arguments) :], strict=True))
        traced = program.without_retry(flat[: len(arguments)], variables)
        scopes.update(traced.scopes)
        parts = [jax.tree.leaves(output) for output in traced.outputs]
        sizes = [size for _, *rest in parts for size in rest]
        return *(part[0] for part in parts), *sizes, *(traced.effects.variables[k] for k in state)

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (*arguments, *state.values())]
    platforms = [_PLATFORMS[program.target.form]]
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(main, keep_unused=True), platforms=platforms)(*shapes)
    _register_passes()
    with make_ir_context():
        module = deserialize_portable_artifact(exported.mlir_module_serialized)
        passes = passmanager.PassManager.parse(f"builtin.module({PIPELINES[dialect]})")
        passes.run(module.operation)
        _name_locations(module, scopes, [*program.inputs, *state])
        return module.operation.get_asm(enable_debug_info=True, use_local_scope=True)


@functools.cache
def _register_passes() -> None:
    mhlo.register_mhlo_passes()
    stablehlo.register_stablehlo_passes()


def _name_locations(module: Any, scopes: Mapping[str, Node], arguments: Sequence[str]) -> None:
    """Each op's location becomes its source op's name, in place of JAX's Python stack."""

    def visit(op: Any, inherited: Any) -> None:
        found = re.findall(r"\bnode\d+_", str(op.location))
        op.location = here = ir.Location.name(scopes[found[-1]].name) if found else inherited
        is_main = op.name == "func.func" and op.attributes["sym_name"].value == "main"
        for block in (block for region in op.regions for block in region):
            for k, argument in enumerate(block.arguments):
                argument.set_location(ir.Location.name(arguments[k]) if is_main else here)
            for inner in block:
                visit(inner.operation, here)

    visit(module.operation, ir.Location.unknown())
