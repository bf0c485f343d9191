// All that the C body of a custom kernel needs. The names in this file are the interface: a body
// that uses only them keeps compiling. docs/kernels.md is the guide.
//
// A body is one function, which computes one tile of a grid. It takes the tile, the operator's
// arguments in order, and then its results:
//
//     void scale(const pn_tile *tile, pn_in x, double factor, pn_out y) {
//         const pn_element *from = pn_row(x, tile->index[0]);
//         pn_element *to = pn_row(y, tile->index[0]);
//         for (int64_t j = 0, n = pn_columns(x); j < n; j += PN_LANES)
//             pn_store(to + j, n - j,
//                      pn_load(from + j * pn_step(x), pn_step(x), n - j) * pn_splat(factor));
//     }
//
// Tiles run in any order, on any thread. A tile borrows everything, and has:
//
//     index[3], grid[3]    its place, and how many there are; 0 and 1 on the axes that a grid lacks
//     scratch              the bytes that were asked for, aligned to 64 and uninitialised
#ifndef PONTE_KERNEL_H
#define PONTE_KERNEL_H

// It rises when something is added.
#define PN_KERNEL_VERSION 1

#include "ponte/kernel/abi.h"
#include "ponte/kernel/lanes.h"
#include "ponte/kernel/math.h"

// Tensors. A pn_in_f32 is read, and has any strides. A pn_out_f32 is a result or a mutated
// argument, and is dense and row-major. Strides count elements, and no size is zero. None has NULL
// `data`.

#define PN_DEFINE_TENSORS(in, out, alias, element)                                                 \
    typedef element alias;                                                                         \
    typedef struct in {                                                                            \
        const element *data;                                                                       \
        int rank;                                                                                  \
        const int64_t *sizes, *strides;                                                            \
    } in;                                                                                          \
    typedef struct out {                                                                           \
        element *data;                                                                             \
        int rank;                                                                                  \
        const int64_t *sizes, *strides;                                                            \
    } out;
PN_DEFINE_TENSORS(pn_in_f16, pn_out_f16, pn_element_f16, pn_f16)
PN_DEFINE_TENSORS(pn_in_bf16, pn_out_bf16, pn_element_bf16, pn_bf16)
PN_DEFINE_TENSORS(pn_in_f32, pn_out_f32, pn_element_f32, float)
PN_DEFINE_TENSORS(pn_in_f64, pn_out_f64, pn_element_f64, double)
PN_DEFINE_TENSORS(pn_in_bool, pn_out_bool, pn_element_bool, bool)
PN_DEFINE_TENSORS(pn_in_u8, pn_out_u8, pn_element_u8, uint8_t)
PN_DEFINE_TENSORS(pn_in_i8, pn_out_i8, pn_element_i8, int8_t)
PN_DEFINE_TENSORS(pn_in_i16, pn_out_i16, pn_element_i16, int16_t)
PN_DEFINE_TENSORS(pn_in_i32, pn_out_i32, pn_element_i32, int32_t)
PN_DEFINE_TENSORS(pn_in_i64, pn_out_i64, pn_element_i64, int64_t)

// A body is compiled for each set of dtypes that it is called with. These follow the dtype of its
// first tensor: they are f32's where it is compiled by itself.
#ifndef PN_OF_FIRST_DTYPE
#define PN_OF_FIRST_DTYPE(prefix) prefix##f32
#endif
typedef PN_OF_FIRST_DTYPE(pn_in_) pn_in;
typedef PN_OF_FIRST_DTYPE(pn_out_) pn_out;
typedef PN_OF_FIRST_DTYPE(pn_element_) pn_element;
// What it computes in: double for f64, and otherwise float.
typedef __typeof__(_Generic((pn_element){0}, double: 0.0, default: 0.0F)) pn_real;
// PN_LANES of those. The arithmetic operators, comparisons and `x[lane]` work on it.
typedef __typeof__(_Generic((pn_real)0, double: (pn_vf64){0}, float: (pn_vf32){0})) pn_vector;
enum { PN_LANES = sizeof(pn_vector) / sizeof(pn_real) };

// The address of an element, as in pn_at(x, i, j). Indices that are left out are zero.
#define pn_at(x, ...) ((x).data + PN_OFFSET((x).strides, ((int64_t[]){__VA_ARGS__})))
// A tensor of any rank as rows: where one starts, its length, and the distance between its
// elements.
#define pn_row(x, row) ((x).data + pn_offset_of_row((x).rank, (x).sizes, (x).strides, row))
#define pn_columns(x) ((x).rank > 0 ? (x).sizes[(x).rank - 1] : 1)
#define pn_step(x) ((x).rank > 0 ? (x).strides[(x).rank - 1] : 1)

// One element of any float type, as a float or a double.
#define pn_get(from) PN_BY_POINTER(from, pn_get_)(from)
#define pn_set(to, x) PN_BY_POINTER(to, pn_set_)(to, x)
// A vector of them, or only the first `count` if that is fewer. The other lanes load as zero.
#define pn_load(from, step, count) PN_BY_POINTER(from, pn_gather_)(from, step, count)
#define pn_store(to, count, x) PN_BY_POINTER(to, pn_scatter_)(to, count, x)

// Vectors. The math is the host target's own, and nothing is contracted unless pn_fma says so.
// pn_select(x < y, a, b) chooses lane by lane, and pn_any(x < y) is true if any lane is.
#define pn_splat(x) PN_BY_VECTOR((pn_vector){0}, pn_splat_)((pn_real)(x))
#define pn_sum(x) PN_BY_VECTOR(x, pn_sum_)(x)
#define pn_fma(x, y, z) PN_BY_VECTOR(x, pn_fma_)(x, y, z)
#define pn_max(x, y) PN_BY_VECTOR(x, pn_max_)(x, y)
#define pn_min(x, y) PN_BY_VECTOR(x, pn_min_)(x, y)
#define pn_abs(x) PN_BY_VECTOR(x, pn_abs_)(x)
#define pn_floor(x) PN_BY_VECTOR(x, pn_floor_)(x)
#define pn_round(x) PN_BY_VECTOR(x, pn_round_)(x)
#define pn_sqrt(x) PN_BY_VECTOR(x, pn_sqrt_)(x)
#define pn_exp(x) PN_BY_VECTOR(x, pn_exp_)(x)
#define pn_expm1(x) PN_BY_VECTOR(x, pn_expm1_)(x)
#define pn_log(x) PN_BY_VECTOR(x, pn_log_)(x)
#define pn_log1p(x) PN_BY_VECTOR(x, pn_log1p_)(x)
#define pn_logistic(x) PN_BY_VECTOR(x, pn_logistic_)(x)
#define pn_tanh(x) PN_BY_VECTOR(x, pn_tanh_)(x)
#define pn_erf(x) PN_BY_VECTOR(x, pn_erf_)(x)
#define pn_sin(x) PN_BY_VECTOR(x, pn_sin_)(x)
#define pn_cos(x) PN_BY_VECTOR(x, pn_cos_)(x)

// c = a b, or c += a b, on this thread, by the host target's own kernel. `a` and `b` share a float
// type and have any strides. `c` is float, or double for doubles, has a column stride of 1, and
// overlaps neither.
#define pn_matmul(tile, c, a, b, accumulates) (tile)->matmul(tile, c, a, b, accumulates)
#define pn_matrix(data, rows, columns, row_stride, column_stride)                                  \
    ((pn_tile_matrix){data, PN_DTYPE_AT(data), rows, columns, row_stride, column_stride})

// Fails the call, with a message as for printf, and returns. Reading a result then raises it.
#define pn_error(tile, ...) (tile)->error(tile, __VA_ARGS__)

#endif
