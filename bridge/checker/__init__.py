"""Compare bridge with the original runtime."""

from bridge.checker.report import Comparison, Divergence, Report
from bridge.checker.verdict import check

__all__ = ["Comparison", "Divergence", "Report", "check"]
