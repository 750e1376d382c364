"""Elementwise functions, the special ones among them. Those of gamma and Bessel are recursive."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from launches import Array, Case, Out
from numpy.random import Generator

from . import TYPES, reference

COUNT = 301
# The functions of one operand on each range.
UNARY = {
    (-6, 6): """abs airy_ai asinh atan bessel_j0 bessel_j1 ceil cos cosh erf erfc exp exp2 expm1 floor frac gelu
        hardsigmoid hardswish i0 i0e i1 i1e mish modified_bessel_i0 modified_bessel_i1 neg round sigmoid sign silu sin
        sinc sinh spherical_bessel_j0 tanh trunc""",
    (-0.95, 0.95): "acos asin atanh erfinv log1p tan",
    (0.1, 30): """bessel_y0 bessel_y1 digamma entr erfcx log log10 log2 modified_bessel_k0 modified_bessel_k1 reciprocal
        rsqrt scaled_modified_bessel_k0 scaled_modified_bessel_k1 sqrt""",
    (1, 30): "acosh",
    (-20, 40): "lgamma",
}
BINARY = {
    (-6, 6): "add atan2 copysign fmax fmin fmod heaviside hypot logaddexp logaddexp2 maximum minimum mul remainder sub",
    (0.1, 4): "pow xlog1py xlogy",
    (0.1, 30): "igamma igammac",
    (1.5, 6): "zeta",
}
CHEBYSHEV = [f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS = [*CHEBYSHEV, "hermite_polynomial_h", "hermite_polynomial_he"]
POLYNOMIALS += ["laguerre_polynomial_l", "legendre_polynomial_p"]


def function(name: str) -> Callable[..., Any]:
    homes = (torch.special, torch, torch.nn.functional)
    found: Callable[..., Any] = next(getattr(home, name) for home in homes if hasattr(home, name))
    return found


def result(name: str, of: Callable[..., Any], *operands: Array) -> Out:
    # In single precision, the incomplete gamma functions and the recurrences lose a digit or two.
    slack = 10 if name.startswith("igamma") or name in POLYNOMIALS else 1
    dtype = operands[0].dtype
    return Out(reference(of, *operands), dtype, slack if dtype == np.float32 else 1, each=True)


def cases(rng: Generator) -> Iterator[Case]:
    for metal in ("float", "half"):
        draw = partial(uniform, rng, TYPES[metal])
        for (low, high), names in UNARY.items():
            for name in names.split():
                x = draw(low, high)
                is_forward = "airy" in name or "bessel" in name and name != "spherical_bessel_j0"
                kernel = f"{name}{'_forward' * is_forward}_dense_{metal}_{metal}"
                yield Case(kernel, str(-(-COUNT // 4)), "32", [result(name, function(name), x), x, f"u32:{COUNT}"])
        for (low, high), names in BINARY.items():
            for name in names.split():
                x, y = draw(low, high), draw(low, high)
                yield binary(f"{name}_dense_{metal}_{metal}", result(name, function(name), x, y), x, y)
        for name in POLYNOMIALS:
            x, degree = draw(0.05, 0.95), rng.integers(0, 7, COUNT).astype(TYPES[metal])
            yield binary(f"{name}_dense_{metal}_{metal}", result(name, function(name), x, degree), x, degree)

        x, y = draw(0.5, 30), draw(-30, 30)
        out = result("trigamma", partial(torch.polygamma, 1), x)
        yield Case(f"trigamma_dense_scalar_{metal}_{metal}", str(COUNT), "64", [out, x])
        out = result("polygamma", partial(torch.polygamma, 3), x)
        yield Case(f"polygamma_dense_{metal}_{metal}_int", str(COUNT), "64", [out, x, "i32:3"])
        neighbours = torch.nextafter(torch.tensor(y), torch.tensor(x)).numpy()
        yield binary(f"nextafter_dense_{metal}_{metal}", Out(neighbours, x.dtype, slack=0), y, x)
        for name in ("eq", "ne", "lt", "le", "gt", "ge"):
            x, y = draw(0, 4).round(), draw(0, 4).round()
            yield binary(f"{name}_dense_bool_{metal}", Out(reference(function(name), x, y), np.bool_), x, y)

    for metal in ("int", "long"):
        for name in ("gcd", "lcm", "bitwise_and", "bitwise_or", "bitwise_xor", "remainder", "fmod"):
            x, y = rng.integers(-999, 999, COUNT).astype(TYPES[metal]), rng.integers(1, 99, COUNT).astype(TYPES[metal])
            yield binary(f"{name}_dense_{metal}_{metal}", Out(reference(function(name), x, y), x.dtype), x, y)


def uniform(rng: Generator, dtype: type, low: float, high: float) -> Array:
    return rng.uniform(low, high, COUNT).astype(dtype)


def binary(kernel: str, out: Out, x: Array, y: Array) -> Case:
    return Case(kernel, str(COUNT), "64", [out, x, y])
