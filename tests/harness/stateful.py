"""Pieces of TensorFlow graphs that have state."""

from tests.harness.tensorflow import tf, v1


def variable(initial):
    """A resource, or in a `tf1` row a reference."""
    name = v1.get_default_graph().unique_name("state")
    return v1.get_variable(f"{name}_v", initializer=tf.constant(initial))


def after(first, build):
    """What `build()` gives, computed once `first` is done."""
    with tf.control_dependencies(tf.nest.flatten(first)):
        return build()
