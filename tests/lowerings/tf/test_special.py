import numpy as np
import pytest

from tests.harness import B, f16, f32, f64, given, verify, verify_run
from tests.lowerings.tf.elementwise_rows import each, singles

BESSEL = " ".join(f"Bessel{kind}{order}" for kind in "IJYK" for order in "01")
BESSEL += " BesselI0e BesselI1e BesselK0e BesselK1e"
INTEGRALS = "Expint Dawsn Spence FresnelSin FresnelCos"
POLES = given([0, -1, -2, -0.5, 1, 2, 1e-20, np.inf, -np.inf, np.nan])
RANGE = given([*POLES.values, *np.geomspace(1e-3, 80, 40), -7.5], f64)
GRID = [given(x.ravel(), f32) for x in np.meshgrid(*[[0, -1, 0.5, 1, 2, np.inf, np.nan]] * 2)]
BETA_ENDS = [
    given([0.0, 1, 1, 1, 1, -1, 0, 0, 1]),
    given([1.0, 0, 1, 1, 1, 1, 0, 1, 0]),
    given([0.5, 0.5, 0, 1, 2, 0.5, 0.5, 0, 1]),
]

CASES = [
    each("Erf Erfc Erfinv Ndtri Lgamma Digamma", *singles(f32, within=(0.01, 0.99))),
    each(BESSEL, [f32.within(0.1, 6)[8]], grad=False),
    each(INTEGRALS, *singles(f32, within=(0.1, 3))),
    each("BesselI0 BesselJ1 BesselK0e", [f32.within(0.1, 6)[B, 4]], id="slopes"),
    each("BesselI0", [given(0.0)], id="zero"),
    each("Igamma Igammac", [f32.within(0.1, 6)[B, 4]] * 2),
    each("IgammaGradA RandomGammaGrad", [f32.within(0.1, 6)[4], f32.within(0.1, 6)[()]]),
    each("Zeta Polygamma", [given([[2.0], [3], [5]]), f32.within(0.1, 9)[B, 1, 4]]),
    each("Betainc", [f32.within(0.2, 5)[B, 4], f32.within(0.2, 5)[()], f32.within(0, 1)[B, 4]]),
]
TYPES_AND_EDGES = [
    each("Erf Erfc Erfinv Ndtri Lgamma Digamma", [POLES], [f64[20]]),
    each("Erf Erfc Lgamma Digamma BesselI0e", [f16[9]]),
    each(f"{BESSEL} {INTEGRALS}", [RANGE]),
    each("Igamma Igammac IgammaGradA Zeta", GRID),
    each("Polygamma", [given([[0.0], [-1], [0.5], [1], [2]]), POLES]),
    each(
        "Zeta Polygamma", [given([[0], [1], [2], [2.5], [3]], f64), given([-1.5, -0.3, -2, 7], f64)]
    ),
    each("Betainc", BETA_ENDS),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_tensorflow(case):
    verify(case)


@pytest.mark.parametrize("case", TYPES_AND_EDGES, ids=str)
def test_other_types_and_edges(case):
    verify_run(case)
