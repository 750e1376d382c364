"""Reductions, scans, sorts and norms: threadgroup memory, barriers and simd operations."""

import numpy as np
from launches import Array, Case, Out, case, normal, softmax, wide
from ml_dtypes import bfloat16 as bf16
from numpy.random import Generator


@case
def block_softmax(rng: Generator) -> Case:
    x = normal(rng, 8, 1000)
    return Case("block_softmax_float32", "2048", "256", [x, Out(softmax(wide(x))), "i32:1000"])


@case
def looped_softmax(rng: Generator) -> Case:
    x = normal(rng, 3, 9001, dtype=np.float16)
    out = Out(softmax(wide(x)), np.float16)
    return Case("looped_softmax_precise_float16", "3072", "1024", [x, out, "i32:9001"])


def log_sum_exp(x: Array) -> Array:
    result: Array = np.log(np.exp(wide(x)).sum(-1))
    return result


@case
def logsumexp(rng: Generator) -> Case:
    x = normal(rng, 8, 333, dtype=bf16)
    return Case("block_logsumexp_bfloat16", "768", "96", [x, Out(log_sum_exp(x), bf16), "i32:333"])


@case
def cross_entropy(rng: Generator) -> Case:
    x, targets = normal(rng, 8, 1000), rng.integers(0, 1000, 8, np.int32)
    loss = Out(log_sum_exp(x) - x[np.arange(8), targets])
    return Case("cross_entropy_float32", "2048", "256", [x, targets, loss, "i32:1000"])


@case
def rms(rng: Generator) -> Case:
    x, w = normal(rng, 8, 1000), normal(rng, 1000)
    out = Out(w * wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + 1e-5))
    return Case("rmsfloat32", "2048", "256", [x, w, out, "f32:1e-5", "u32:1000", "u32:1"])


@case
def layer_norm(rng: Generator) -> Case:
    x, (w, b) = normal(rng, 8, 1001), normal(rng, 2, 1001)
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    out = Out(w * centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) + b)
    return Case("layer_normfloat32", "1024", "128", [x, w, b, out, "f32:1e-5", "u32:1001", "u32:1", "u32:1"])


def all_max(x: Array) -> Case:
    out = Out(x.max(keepdims=True), np.float16, slack=0)
    return Case("all_reduce_maxfloat16", "256", "256", [x, out, "u64:1000", "u64:1000"])


@case
def max_half(rng: Generator) -> Case:
    return all_max(normal(rng, 1000, dtype=np.float16))


@case
def max_with_nan(rng: Generator) -> Case:
    x = normal(rng, 1000, dtype=np.float16)
    x[617] = np.nan
    return all_max(x)


@case
def sum_int64(rng: Generator) -> Case:
    x = rng.integers(-(2**50), 2**50, 5000)
    return Case("all_reduce_sumint64", "128", "128", [x, Out(x.sum(keepdims=True), np.int64), "u64:5000", "u64:5000"])


@case
def row_minimum(rng: Generator) -> Case:
    x = rng.integers(-128, 128, (8, 75), np.int8)
    return Case("row_reduce_simple_minint8", "32,2", "32", [x, Out(x.min(-1), np.int8), "u64:75", "i64:8"])


@case
def column_sums(rng: Generator) -> Case:
    x = normal(rng, 100, 70)
    sizes = ["u64:100", "i64:70", "i32:1", "i64:0", "i32:0", None, "i64:70", None, "u64:1", "i64:0"]
    return Case("col_reduce_looped_1_32_32_reduce_sumfloat32", "768", "256", [x, Out(wide(x).sum(0)), *sizes])


def arg_extreme(kernel: str, x: Array, expected: Array) -> Case:
    sizes = ["i32:8", "i64:1000", "i64:1", "u64:1", "i64:1", "u64:1000"]
    return Case(kernel, "256,8", "256", [x, Out(expected, np.uint32), *sizes])


@case
def argmax(rng: Generator) -> Case:
    x = normal(rng, 8, 1000)
    return arg_extreme("argmax_float32", x, x.argmax(-1))


@case
def argmin_with_ties(rng: Generator) -> Case:
    x = rng.integers(0, 256, (8, 1000), np.uint8)
    return arg_extreme("argmin_uint8", x, x.argmin(-1))


@case
def scan(rng: Generator) -> Case:
    x = normal(rng, 8, 1000)
    return Case("contig_scan_inclusive_sum_float32_float32", "256,8", "256", [x, Out(wide(x).cumsum(-1)), "u64:1000"])


@case
def reverse_running_maximum(rng: Generator) -> Case:
    x = rng.integers(-(2**60), 2**60, (4, 1500))
    out = Out(np.maximum.accumulate(x[:, ::-1], -1)[:, ::-1], np.int64)
    return Case("contig_scan_reverse_inclusive_max_int64_int64", "128,4", "128", [x, out, "u64:1500"])


@case
def strided_scan(rng: Generator) -> Case:
    x = rng.integers(-999, 999, (75, 40), np.int32)
    sizes = ["u64:75", "i64:40", "i64:2", "i64:3000"]
    return Case("strided_scan_inclusive_sum_int32_int32", "256,2", "256", [x, Out(x.cumsum(0), np.int32), *sizes])


def sort(kernel: str, threads: int, x: Array, out: Out) -> Case:
    length = x.shape[1]
    return Case(kernel, f"{threads},8", str(threads), [x, out, *(f"i32:{n}" for n in (length, 1, 1, length, length))])


@case
def sort_floats(rng: Generator) -> Case:
    x = normal(rng, 8, 100)
    return sort("c_block_sort_float32_float32_bn32_tn4", 32, x, Out(np.sort(x), slack=0))


@case
def argsort_halves(rng: Generator) -> Case:
    x = normal(rng, 8, 250, dtype=np.float16)
    return sort("carg_block_sort_float16_uint32_bn64_tn4", 64, x, Out(np.argsort(x, kind="stable"), np.uint32))


@case
def fft(rng: Generator) -> Case:
    x = normal(rng, 4, 128)
    out = Out(np.fft.fft(wide(x).view(complex)).view(float))
    steps = {f"radix_{radix}_steps_": 2 if radix == 8 else 0 for radix in (13, 11, 8, 7, 6, 5, 4, 3, 2)}
    constants = {"inv_": False, "is_power_of_2_": True, "elems_per_thread_": 8, **steps}
    return Case("fft_mem_256_float2_float2", "1,4,8", "1,4,8", [x, out, "i32:64", "i32:4"], constants)
