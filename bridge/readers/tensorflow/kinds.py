"""The ops that the reader treats in some way of their own."""

from bridge.readers.tensorflow.frames import FRAME_OPS
from bridge.readers.tensorflow.scopes import CALLS

FORWARDS = ("Identity", "IdentityN", "PlaceholderWithDefault", "Print")
SILENT = ("ControlTrigger", "DisableCopyOnRead", "NoOp", "PrintV2")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
REFERENCES = ("Variable", "VariableV2")
MUTABLE_TABLES = (
    *("MutableHashTable", "MutableHashTableOfTensors"),
    *("MutableHashTableOfTensorsV2", "MutableHashTableV2"),
)
TABLES = ("HashTable", "HashTableV2", *MUTABLE_TABLES)
HANDLES = ("VarHandleOp", *REFERENCES, *TABLES)
READ_OPS = (*FORWARDS, *SILENT, *PLACEHOLDERS, *HANDLES, *FRAME_OPS, *CALLS, "Const", "RefIdentity")
"""These need no rule, because they become the structure of the IR."""

BRANCHES = ("Case", "If", "StatelessCase", "StatelessIf", "XlaIf")
LOOPS = ("StatelessWhile", "While", "XlaWhile")
COMBINERS = {
    **dict.fromkeys(("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2"), "reducer"),
    "XlaReduceWindow": "computation",
    "XlaScatter": "update_computation",
    "XlaSelectAndScatter": "scatter",
}
"""If this function of theirs is a single op, the attribute `applies` names that op."""

GIVE_THEIR_REFERENCE = (
    *("Assign", "AssignAdd", "AssignSub", "StridedSliceAssign"),
    *("ScatterAdd", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul", "ScatterSub"),
    *("ScatterNdAdd", "ScatterNdMax", "ScatterNdMin", "ScatterNdSub", "ScatterNdUpdate"),
    "ScatterUpdate",
)
"""Their node has no result: users of that get the first operand."""
TAKE_A_REFERENCE = (*GIVE_THEIR_REFERENCE, "CountUpTo", "IsVariableInitialized")

RANDOM_OPS = (
    *("Multinomial", "ParameterizedTruncatedNormal", "RandomGamma", "RandomShuffle"),
    *("RandomStandardNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal"),
)
"""Their kernels keep a generator between calls. Here it is a last operand: a count of draws."""
