"""What a rule raises. It gives only the reason; the evaluator adds the place."""


class Unsupported(Exception):
    """The op cannot be lowered as it stands. The message says why and, if it can, what to do."""


class NeedsValue(Unsupported):
    """A shape depends on data, so the op can only run once that data is known."""
