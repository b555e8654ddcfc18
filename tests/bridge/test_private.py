import jax
import numpy as np

from bridge.runtime.private import embedding_constants


def test_constants_up_to_the_size_are_embedded():
    weights = np.arange(4096, dtype=np.float32)
    with embedding_constants(weights.nbytes):
        text = jax.jit(lambda x: x * weights).lower(np.float32(1)).as_text()
    assert "%arg1" not in text
