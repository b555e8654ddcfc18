import jax
import numpy as np
import pytest

from lowerings import fixed_functions
from tests.harness import Case, every_code, qi16

CODES = np.arange(-(2**15), 2**15).astype(np.int16)


@pytest.mark.parametrize(
    ("function", "op", "oracle"),
    [
        (fixed_functions.logistic16, "tfl.logistic", "optimized"),
        (fixed_functions.tanh16, "tfl.tanh", "optimized"),
        (fixed_functions.interpolated_logistic, "tfl.logistic", "reference"),
        (fixed_functions.interpolated_tanh, "tfl.tanh", "reference"),
    ],
)
def test_sigmoids_match_litert_on_host_and_device(function, op, oracle):
    """For an input in Q3.12, the optimized kernels are gemmlowp's."""
    case = Case(op, every_code(qi16(2**-12)), out=qi16(2**-15), oracle=oracle)
    ((want,),) = case.answer([[CODES]])
    assert isinstance(function(CODES), np.ndarray)
    np.testing.assert_array_equal(function(CODES), want)
    np.testing.assert_array_equal(jax.jit(function)(CODES), want)


@pytest.mark.parametrize("integer_bits", range(7))
def test_sigmoids_read_any_number_of_integer_bits(integer_bits):
    """Newton's steps keep 13 fraction bits, so a result is good to about 11."""
    x = CODES / 2 ** (15 - integer_bits)
    logistic = fixed_functions.logistic16(CODES, integer_bits) / 2**15
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-x)), rtol=0, atol=2**-11)
    tanh = fixed_functions.tanh16(CODES, integer_bits) / 2**15
    np.testing.assert_allclose(tanh, np.tanh(x), rtol=0, atol=2**-11)


def test_inverse_sqrt_over_all_of_int32():
    x = np.geomspace(1, 2**31 - 1, 5000).astype(np.int32)
    mantissa, exponent = fixed_functions.inverse_sqrt(x)
    np.testing.assert_allclose(mantissa * 2.0 ** (exponent - 31), 1 / np.sqrt(x), rtol=2e-6)


def test_log_over_all_of_its_domain():
    x = np.geomspace(2**19, 2**31 - 1, 5000).astype(np.int32)
    log = fixed_functions.log_of_at_least_one(x, 12, 5) / 2**26
    np.testing.assert_allclose(log, np.log(x / 2**19), rtol=0, atol=1e-6)
