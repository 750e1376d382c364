"""Kernels whose threads work alone."""

import math

import numpy as np
from launches import Array, Binding, Case, Out, case, normal, wide
from ml_dtypes import bfloat16 as bf16
from numpy.random import Generator


def flat(kernel: str, *bindings: Array | Out) -> Case:
    return Case(kernel, "1000", "256", [*bindings, "u32:1000"])


@case
def add(rng: Generator) -> Case:
    a, b = normal(rng, 2, 1000)
    return flat("vv_Addfloat32", a, b, Out(a + b, slack=0))


@case
def exp_bfloat(rng: Generator) -> Case:
    x = normal(rng, 1000, dtype=bf16)
    return flat("v_Expbfloat16bfloat16", x, Out(np.exp(wide(x)), bf16))


@case
def strided_add(rng: Generator) -> Case:
    a, b = rng.integers(-999, 999, (50, 37), np.int32), rng.integers(-999, 999, 50, np.int32)
    return Case("g2_Addint32", "50,37", "16,8", [a, b, Out(a.T + b, np.int32), "i64:1,37", "i64:0,1"])


@case
def threefry(rng: Generator) -> Case:
    key = rng.integers(0, 2**32, 2, np.uint32)
    keys = np.array([key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
    x, y = np.arange(64, dtype=np.uint32) + keys[0], np.arange(64, 128, dtype=np.uint32) + keys[1]
    for block in range(5):
        for rotation in [(13, 15, 26, 6), (17, 29, 16, 24)][block % 2]:
            x = x + y
            y = ((y << rotation) | (y >> (32 - rotation))) ^ x
        x, y = x + keys[(block + 1) % 3], y + keys[(block + 2) % 3] + np.uint32(block + 1)
    return Case("rbitsc", "1,64", "1,64", [key, Out(np.concatenate([x, y]), np.uint32), "bool:false", "u64:512"])


def nibbles(packed: Array) -> Array:
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


@case
def dequantize(rng: Generator) -> Case:
    w, (scale, bias) = rng.integers(0, 256, (16, 32), np.uint8), normal(rng, 2, 16, 1)
    expected = nibbles(w) * wide(scale) + bias
    return Case("affine_dequantize_float_gs_64_b_4_hgs_0", "512", "256", [w, scale, bias, Out(expected)])


@case
def dequantize_fp4(rng: Generator) -> Case:
    w, exponent = rng.integers(0, 256, (32, 16), np.uint8), rng.integers(124, 130, (32, 1), np.uint8)
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    expected = np.concatenate([magnitudes, -magnitudes])[nibbles(w)] * 2.0 ** (wide(exponent) - 127)
    return Case("mxfp4_dequantize_float_gs_32_b_4_hgs_0", "512", "128", [w, exponent, None, Out(expected, slack=0)])


@case
def rope(rng: Generator) -> Case:
    x, angle = normal(rng, 4, 64), 7 * 10000.0 ** (-np.arange(32) / 32)
    turned = (x[:, :32] + 1j * wide(x[:, 32:])) * np.exp(1j * angle)
    out, base = Out(np.hstack([turned.real, turned.imag])), f"f32:{math.log2(10000)}"
    bindings: dict[int | str, Binding] = {0: x, 1: out, 2: "i32:7", 3: "f32:1", 4: "i64:64", "base": base}
    return Case("rope_single_float32", "32,4", "32,4", bindings, {1: True, "traditional": False})


@case
def erf(rng: Generator) -> Case:
    x = normal(rng, 1000)
    return flat("v_Erffloat32float32", x, Out(np.vectorize(math.erf)(wide(x))))


@case
def arc_sinh(rng: Generator) -> Case:
    x = normal(rng, 1000) * 50
    return flat("v_ArcSinhfloat32float32", x, Out(np.arcsinh(wide(x))))


@case
def power_half(rng: Generator) -> Case:
    a, b = rng.uniform(0.5, 2, (2, 1000)).astype(np.float16)
    return flat("vv_Powerfloat16", a, b, Out(wide(a) ** wide(b), np.float16))


@case
def complex_product(rng: Generator) -> Case:
    a, b = normal(rng, 2, 2000)
    return flat("vv_Multiplycomplex64", a, b, Out((wide(a).view(complex) * wide(b).view(complex)).view(float)))


@case
def float_to_int8(rng: Generator) -> Case:
    x = rng.uniform(-128, 127, 1000).astype(np.float32)
    return flat("v_copyfloat32int8", x, Out(x.astype(np.int8), np.int8))


@case
def float_to_bfloat(rng: Generator) -> Case:
    x = normal(rng, 1000)
    return flat("v_copyfloat32bfloat16", x, Out(x.astype(bf16), bf16, slack=0))


@case
def uint64_to_float(rng: Generator) -> Case:
    x = rng.integers(0, 2**64, 1000, np.uint64)
    return flat("v_copyuint64float32", x, Out(x.astype(np.float32), slack=0))


@case
def remainder_int16(rng: Generator) -> Case:
    a, b = rng.integers(-30000, 30000, 1000, np.int16), rng.choice(np.array([-77, -3, 5, 1000], np.int16), 1000)
    return flat("vv_Remainderint16", a, b, Out(a % b, np.int16))


@case
def shift_int64(rng: Generator) -> Case:
    a, b = rng.integers(-(2**63), 2**63, 1000), rng.integers(0, 64, 1000)
    return flat("vv_RightShiftint64", a, b, Out(a >> b, np.int64))


@case
def select(rng: Generator) -> Case:
    condition, (a, b) = rng.random(1000) < 0.5, normal(rng, 2, 1000)
    return flat("v_Selectfloat32", condition, a, b, Out(np.where(condition, a, b), slack=0))


@case
def arange(_: Generator) -> Case:
    expected = (np.arange(1000) * 77 - 5).astype(np.int16)
    return Case("arangeint16", "1000", "96", ["i16:-5", "i16:77", Out(expected, np.int16)])


@case
def search(rng: Generator) -> Case:
    table, x = np.sort(normal(rng, 777)), normal(rng, 1000)
    out = Out(np.searchsorted(table, x), np.uint32)
    return Case("searchsorted_float32_left", "1000", "256", [table, x, out, "u32:777", "i64:1"])


@case
def more_threadgroups_along_y_than_cuda_has(rng: Generator) -> Case:
    a, b = rng.integers(-999, 999, (70001, 3), np.int32), rng.integers(-999, 999, 3, np.int32)
    return Case("g2_Addint32", "3,70001", "2,1", [a, b, Out(a + b, np.int32), "i64:3,1", "i64:0,1"])
