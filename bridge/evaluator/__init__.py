"""Evaluating the graph under a JAX trace is the legalization."""

from bridge.evaluator.problems import Problem, ValueNeeded, find_problems, refusal
from bridge.evaluator.walk import Evaluator

__all__ = ["Evaluator", "Problem", "ValueNeeded", "find_problems", "refusal"]
