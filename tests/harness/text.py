"""Run lowered text with jaxlib alone, as a consumer would."""

import jax
import numpy as np
from jax.extend import backend, mlir
from jax.interpreters.mlir import make_ir_context, module_to_bytecode
from jaxlib.mlir import ir


def compile_text(text, arguments=None):
    """A function of arrays. With `arguments`, symbolic dimensions are first refined to theirs."""
    assert "callback" not in text and " = chlo." not in text
    if arguments is not None:
        text = _refined(text, arguments)
    client = backend.get_backend("cpu")
    program = client.compile_and_load(text, client.devices()[:1], backend.get_compile_options(1, 1))

    def run(*arrays):
        with jax.enable_x64(True):
            return [np.asarray(y) for y in program.execute([jax.device_put(x) for x in arrays])]

    return run


def _refined(text, arguments):
    with make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        (main,) = (f for f in module.body.operations if f.name.value == "main")
        pairs = zip(main.type.inputs, arguments, strict=True)
        static = [ir.RankedTensorType.get(x.shape, type.element_type) for type, x in pairs]
        dynamic = ", ".join(map(str, main.type.inputs))
        results = ", ".join(map(str, main.type.results))
        names = [f"%r{k}" for k in range(len(main.type.results))]
        casts = [
            f"%b{k} = stablehlo.convert %a{k} : ({a}) -> {b}"
            for k, (a, b) in enumerate(zip(static, main.type.inputs, strict=True))
        ]
        wrapper = f"""
            func.func public @main({", ".join(f"%a{k}: {t}" for k, t in enumerate(static))})
                -> ({results}) {{
              {" ".join(casts)}
              {", ".join(names)} = call @open({", ".join(f"%b{k}" for k in range(len(static)))})
                : ({dynamic}) -> ({results})
              return {", ".join(names)} : {results}
            }}"""
        body = "\n".join(map(str, module.body.operations)).replace("public @main", "private @open")
        wrapped = module_to_bytecode(ir.Module.parse(body + wrapper))
    return mlir.refine_polymorphic_shapes(
        wrapped, enable_shape_assertions=True, validate_static_shapes=True, enable_shardy=False
    )
