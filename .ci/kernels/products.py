"""Matrix products, attention and their quantised forms, with and without `simdgroup_matrix`."""

import numpy as np
from elementwise import nibbles
from launches import Array, Case, Out, case, normal, softmax, wide
from ml_dtypes import bfloat16 as bf16
from numpy.random import Generator
from numpy.typing import DTypeLike


def gemv(kernel: str, grid: str, group: str, matrix: Array, vector: Array, out: Out) -> Case:
    sizes = [f"i32:{n}" for n in (vector.size, out.expected.size, matrix.shape[1])]
    return Case(
        kernel, grid, group, [matrix, vector, None, out, *sizes, None, None, "i32:1", "i32:1", "i64:0", "i64:0"]
    )


@case
def matrix_vector(rng: Generator) -> Case:
    m, v = normal(rng, 64, 300), normal(rng, 300)
    return gemv("gemv_float32_bm4_bn1_sm1_sn32_tm4_tn4_nc0_axpby0", "128,1,4", "32,1,4", m, v, Out(wide(m) @ v))


@case
def vector_matrix(rng: Generator) -> Case:
    m, v = normal(rng, 75, 100), normal(rng, 75)
    return gemv("gemv_t_float32_bm1_bn4_sm8_sn4_tm4_tn4_nc0_axpby0", "64,4", "32,4", m, v, Out(v @ wide(m)))


def gemm(rng: Generator, name: str, dtype: DTypeLike, transposed: bool) -> Case:
    a, b = normal(rng, 70, 40, dtype=dtype), normal(rng, 40, 50, dtype=dtype)
    parameters = f"i32:70,50,40,40,{40 if transposed else 50},50,2,3,i64:0,0,0,i32:0,2,1"
    return Case(
        f"steel_gemm_fused_{'nt' if transposed else 'nn'}_{name}_{name}_bm32_bn32_bk16_wm2_wn2",
        "64,6,2",
        "32,2,2",
        {"A": a, "B": b.T if transposed else b, "D": Out(wide(a) @ wide(b), dtype), "params": parameters},
        dict.fromkeys([10, 100, 110, 200, 201, 202], False),
    )


@case
def gemm_float(rng: Generator) -> Case:
    return gemm(rng, "float32", np.float32, transposed=False)


@case
def gemm_half(rng: Generator) -> Case:
    return gemm(rng, "float16", np.float16, transposed=True)


@case
def gemm_bfloat(rng: Generator) -> Case:
    return gemm(rng, "bfloat16", bf16, transposed=False)


@case
def attention_of_one_query(rng: Generator) -> Case:
    q, (k, v) = normal(rng, 2, 1, 64), normal(rng, 2, 2, 100, 64)
    out = Out(softmax(wide(q) @ k.mT / 8) @ v)
    sizes = ["i32:1", "i32:100", "u64:6400", "u64:64", "u64:6400", "u64:64", "f32:0.125"]
    constants = {**dict.fromkeys(range(20, 26), False), 27: 0}
    return Case("sdpa_vector_float_64_64", "2048", "1024", [q, k, v, out, *sizes], constants)


@case
def causal_attention(rng: Generator) -> Case:
    q, k, v = normal(rng, 3, 2, 50, 64)
    out = Out(softmax(np.where(np.tri(50, dtype=bool), wide(q) @ k.mT / 8, -np.inf)) @ v)
    parameters = "i32:1,2,64,50,50,1,f32:0.125,i32:2,2,1,1,18,18,0,i64:" + ",".join(["6400,3200,64"] * 4)
    constants = dict(align_Q=False, align_K=False, has_mask=False, has_sinks=False, save_lse=False, window_size=0)
    kernel = "steel_attention_float32_bq32_bk32_bd64_bv64_wm4_wn1_maskfloat32"
    return Case(kernel, "64,8", "32,4", [q, k, v, out, parameters], {**constants, "do_causal": True})


def quantised(rng: Generator, rows: int, inner: int, outer: int) -> tuple[Array, Array, Array, Array, Out]:
    """Four-bit weights with their scales and biases, an input, and its product with them."""
    w, (scale, bias) = rng.integers(0, 256, (outer, inner // 2), np.uint8), normal(rng, 2, outer, inner // 64)
    x, weights = normal(rng, rows, inner), nibbles(w) * wide(scale).repeat(64, 1) + bias.repeat(64, 1)
    return w, scale, bias, x, Out(x @ weights.T)


@case
def quantised_vector_product(rng: Generator) -> Case:
    kernel = "affine_qmv_fast_float_gs_64_b_4_hgs_0_batch_0_pr_0_r_4"
    return Case(kernel, "32,6", "32,2", [*quantised(rng, 1, 1024, 24), "i32:1024", "i32:24"])


@case
def quantised_product_by_quads(rng: Generator) -> Case:
    kernel = "affine_qmv_quad_float_gs_64_b_4_d_64_batch_0"
    return Case(kernel, "32,2", "32", [*quantised(rng, 1, 64, 128), "i32:64", "i32:128"])


@case
def quantised_matrix_product(rng: Generator) -> Case:
    kernel = "affine_qmm_t_float_gs_64_b_4_hgs_0_alN_1_batch_0_bm_32_bn_32"
    return Case(kernel, "64,4,2", "32,2,2", [*quantised(rng, 40, 128, 64), "i32:128", "i32:64", "i32:40"])


@case
def winograd_weights(rng: Generator) -> Case:
    w = normal(rng, 8, 3, 3, 32)
    points, scales = [0, 1, -1, 2, -2, 0.5, -0.5], [1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45]
    g = np.array([*([s, s * p, s * p * p] for p, s in zip(points, scales, strict=True)), [0, 0, 1]])
    out = Out(np.einsum("ah,ohwc,bw->abco", g, wide(w), g))
    return Case("winograd_conv_2d_weight_transform_float32_bc32", "64,4", "32,4", [w, out, "i32:32", "i32:8"])


def gated_delta(rng: Generator) -> list[Array | Out | str | None]:
    """The gated delta rule over 16 steps, with 16 heads of 128 x 128."""
    (q, k, v), start = normal(rng, 3, 16, 16, 128) / np.float32(11), normal(rng, 16, 128, 128)
    gate, beta = rng.uniform(0.8, 1, (2, 16, 16)).astype(np.float32)
    state, outputs = wide(start), []
    for t in range(16):
        state = state * gate[t, :, None, None]
        delta = (v[t] - np.einsum("hvk,hk->hv", state, k[t])) * beta[t, :, None]
        state = state + delta[:, :, None] * k[t, :, None, :]
        outputs.append(np.einsum("hvk,hk->hv", state, q[t]))
    return [q, k, v, start, gate, beta, Out(np.array(outputs)), Out(state), "i32:16"]


@case
def gated_delta_step_by_step(rng: Generator) -> Case:
    kernel = "seq_gated_delta_float_128_128_16_16_1"
    return Case(kernel, "32,128,16", "32,4", gated_delta(rng), {"save_state": False, "vectorized_g": False})


@case
def gated_delta_by_matrix_loads(rng: Generator) -> Case:
    return Case("gated_delta_fused_chunk_float_128_128_16_16_8", "32,16,16", "32,4", gated_delta(rng))
