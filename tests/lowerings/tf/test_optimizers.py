import numpy as np
import pytest

from tests.harness import c64, f16, f32, f64, verify
from tests.harness.stateful import after, assert_runs_alike, variable
from tests.harness.tensorflow import TfCase, op_def_registry, raw, tf

OPTIMIZERS = [
    *("AdaMax", "Adadelta", "Adagrad", "AdagradDA", "AdagradV2", "Adam", "AdamWithAmsgrad"),
    *("AddSign", "CenteredRMSProp", "Ftrl", "FtrlV2", "GradientDescent", "KerasMomentum"),
    *("Momentum", "PowerSign", "ProximalAdagrad", "ProximalGradientDescent", "RMSProp"),
]
OTHER_FLAGS = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True}
WITH_OPTIONS = ["Adagrad", "AdagradDA", "AdagradV2", "Adam", "Ftrl", "FtrlV2", "KerasMomentum"]
WITH_OPTIONS += ["Momentum", "ProximalAdagrad"]


def steps(grad, names, others=False):
    """Every variable of these optimizers after a step. `others` takes each kernel's other path."""
    rng, dtype, results = np.random.default_rng(0), grad.dtype.as_numpy_dtype, []
    fixed = {"grad": grad, "delta": grad, "global_step": np.int64(3)}
    fixed |= {"lr_power": dtype(-0.7), "l1": dtype(0)} if others else {"lr_power": dtype(-0.5)}
    for name in names:
        definition, slots, operands = op_def_registry.get(f"ResourceApply{name}"), [], []
        for argument in definition.input_arg:
            if argument.type == tf.resource:
                slots.append(variable(rng.uniform(0.5, 0.7, 4).astype(dtype)))
                operands.append(slots[-1].handle)
            else:
                operands.append(fixed.get(argument.name, dtype(rng.uniform(0.2, 0.8))))
        flags = {a.name: OTHER_FLAGS[a.name] for a in definition.attr if a.name in OTHER_FLAGS}
        step = raw(definition.name, *operands, **(flags if others else {}))
        results += [after(step, slot.read_value) for slot in slots]
    return results


HALF = (2**-7, "TensorFlow rounds to float16 after each operation, and XLA only at the end")
CASES = [
    TfCase(steps, f32[4], names=["Adam", "Ftrl"], grad=False),
    TfCase(steps, f64[4], names=OPTIMIZERS),
    TfCase(steps, f64[4], names=WITH_OPTIONS, others=True, id="options"),
    TfCase(steps, f16[4].within(0.1, 0.2), names=["RMSProp"], loose=HALF),
    TfCase(steps, c64[4], names=["Adagrad", "Momentum"]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    (verify if case is CASES[0] else assert_runs_alike)(case)
