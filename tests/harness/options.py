"""Fill in an operator's table of options from attributes in snake case."""

import re

import numpy as np
from ai_edge_litert import schema_py_generated as schema

_SHARED_TABLES = {
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "MaximumMinimum": "MAXIMUM|MINIMUM",
    "Pool2D": "(AVERAGE|MAX|L2)_POOL_2D",
    "Random": "RANDOM_.*|MULTINOMIAL",
    "Reducer": "MEAN|SUM|REDUCE_(PROD|MAX|MIN|ANY|ALL)",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_ENUMS = {
    "algorithm": schema.RngAlgorithm,
    "combiner": schema.CombinerType,
    "compare_type": schema.StablehloComparisonType,
    "comparison_direction": schema.StablehloComparisonDirection,
    "fused_activation_function": schema.ActivationFunctionType,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    "padding": schema.Padding,
    "reduce_function": schema.ReduceWindowFunction,
    "type": schema.LSHProjectionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
}


def options_for(operator, name, attributes):
    """Enum values go by name. `no_options=True` leaves the table out, as old files do."""
    shared = (table for table, ops in _SHARED_TABLES.items() if re.fullmatch(ops, name))
    wanted = next(shared, name).replace("_", "").lower() + "options"
    for field, union in ("builtinOptions", ""), ("builtinOptions2", "2"):
        for table, code in vars(getattr(schema, f"BuiltinOptions{union}")).items():
            if table.lower() == wanted and not attributes.get("no_options"):
                setattr(operator, field, _filled(getattr(schema, f"{table}T")(), attributes))
                setattr(operator, f"{field}Type", code)
                return
    assert set(attributes) <= {"no_options"}, f"{name} has no options"


def _filled(table, attributes):
    fields = {field.lower(): field for field in vars(table)}
    for name, value in attributes.items():
        if isinstance(value, str) and (name in _ENUMS or name.endswith("_type")):
            members = vars(_ENUMS.get(name, schema.TensorType))
            spelled = f"(STABLEHLO_COMPARISON_(DIRECTION|TYPE)_)?{value}"
            (value,) = (code for member, code in members.items() if re.fullmatch(spelled, member))
        elif isinstance(value, bytes):
            value = np.frombuffer(value, np.uint8)
        setattr(table, fields[name.replace("_", "")], value)
    return table
