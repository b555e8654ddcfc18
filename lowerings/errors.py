"""What a rule raises. It gives only the reason; the evaluator adds the place."""


class Unsupported(Exception):
    """The op cannot be lowered as it stands. The message says why and, if it can, what to do."""


class NeedsValue(Unsupported):
    """A shape depends on data, so the op can only run once that data is known."""


class NeedsOperands(NeedsValue):
    """The operands of the rule's parameters of these names must be known at trace time."""

    def __init__(self, *parameters: str) -> None:
        names = " and ".join(f"`{name}`" for name in parameters)
        super().__init__(f"{names} must be known at trace time")
        self.parameters = parameters
        self.positions: list[int] = []
        """Among the node's operands. The evaluator fills them in."""
