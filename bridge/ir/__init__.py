"""The graph that readers build and the evaluator walks."""

from bridge.ir.graph import Function, Module, Node, Signature, Stored, Value, Variable
from bridge.ir.printer import format_module, format_node

__all__ = [
    "Function",
    "Module",
    "Node",
    "Signature",
    "Stored",
    "Value",
    "Variable",
    "format_module",
    "format_node",
]
