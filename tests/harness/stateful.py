"""Pieces of TensorFlow graphs that have state."""

from tests.harness.compare import assert_matches
from tests.harness.tensorflow import tf, v1


def variable(initial):
    """A resource, or in a `tf1` row a reference."""
    name = v1.get_default_graph().unique_name("state")
    return v1.get_variable(f"{name}_v", initializer=tf.constant(initial))


def after(first, build):
    """What `build()` gives, computed once `first` is done."""
    with tf.control_dependencies(tf.nest.flatten(first)):
        return build()


def assert_runs_alike(case):
    """Compare consecutive calls of `run` alone, whose shapes may differ. Gives the model."""
    model, calls = case.load(), case.samples()
    for call, (xs, wanted) in enumerate(zip(calls, case.answer(calls), strict=True)):
        outputs = model.run({spec.name: x for spec, x in zip(model.inputs, xs, strict=True)})
        for k, (got, want) in enumerate(zip(outputs.values(), wanted, strict=True)):
            assert_matches(got, want, case.bound, f"run {call + 1}, output {k}")
    return model
