// The primitives: all that a lowering can record, and all that a target must compute.
//
// A value is an immutable row-major array. Its primitive, variant, attributes, dtype and shape are
// part of a program's key. Its argument, one word, is supplied when the program runs, so that a
// scalar or a slice's start can keep changing. Attributes are made of whole words, with no padding,
// because keys are compared as bytes. Nothing here owns memory.
#ifndef PN_IR_PRIMITIVE_H
#define PN_IR_PRIMITIVE_H

#include "ponte/collective.h"
#include "ponte/custom.h"

typedef enum pn_primitive {
    // A buffer that the target already holds.
    PN_INPUT,
    // One number, of rank 0. Attribute: its encoded word.
    PN_CONSTANT,
    // One number, of rank 0. Argument: its encoded word.
    PN_SCALAR,
    // i64: each element's row-major position.
    PN_IOTA,
    // (seed, counter), both i64 PN_SCALARs -> i32. Element i is word i % 4 of the Philox4x32-10
    // block whose key is the seed and whose counter is (counter + i / 4) in its low 64 bits.
    PN_RANDOM_BITS,
    // (x...) -> one pn_map_op. An operand has the result's shape, or rank 0.
    PN_MAP,
    // (x) -> x in another dtype. Floats round to nearest even, by way of f32 for the half types;
    // a float truncates to an integer, and an integer wraps to a narrower one.
    PN_CONVERT,
    // (x) -> rank 1: the bytes of x as another dtype.
    PN_BITCAST,
    // (base) -> element [i...] is element offset + sum(i * strides) of the flattened base, which
    // is never itself a PN_READ. Attributes: strides, none negative. Argument: the offset.
    PN_READ,
    // (base, update) -> base, with `update` where a PN_READ of update's shape would look. No
    // position is written twice. Attributes: strides. Argument: the offset.
    PN_WRITE,
    // (x...) joined along an axis. Attribute: the axis.
    PN_CONCATENATE,
    // (x) -> a pn_fold over adjacent axes, which the result lacks. Attributes: pn_axes.
    PN_REDUCE,
    // (x) -> the running pn_fold along an axis. However it rounds, a sum never falls at a positive
    // element, rises at a negative one or moves at a zero, and a product likewise about one.
    // Attribute: the axis.
    PN_SCAN,
    // (x) -> i64: the positions that sort x along its last axis, in a pn_direction; only as many
    // of the first as the result has room for. Equal elements keep their order, the two zeros are
    // equal, and NaN is the greatest. On PN_ON_NUMBERS.
    PN_SORT,
    // (x, indices) -> x with an axis replaced by the slices that `indices` (i64, rank 1) names.
    // An index out of range is clamped. Attribute: the axis.
    PN_GATHER,
    // (base, indices, updates) -> the inverse of PN_GATHER, combining as a pn_scatter says.
    // For a target that has a kernel for PN_GATHER_GRID, all three may be [outer, any, inner], with
    // an index for each update.
    PN_SCATTER,
    // (x[batch, spatial...]) -> a pn_pooling over sliding windows. Attributes: pn_window.
    PN_WINDOW,
    // (a[batch..., m, k], b[batch..., k, n]) -> [batch..., m, n], in the operands' math dtype.
    // Variant: a pn_precision.
    PN_DOT,
    // One pn_convolution_part, in the operands' math dtype. Attributes: pn_convolution.
    PN_CONVOLUTION,
    // (count, carried..., constant...) -> the carried values after the region has run `count`
    // times, an integer of rank 0. The region's inputs are the carried and the constant values, and
    // it has no checks. Attributes: for each carried value, which of the region's outputs is its
    // next value.
    PN_LOOP,
    // (parameters...) -> what a user's kernel leaves in each written one. Of a fresh or an absent
    // parameter, only the dtype and shape count. Attributes: pn_custom.
    PN_CUSTOM,
    // (x) -> result number `variant` of a node that has several. Result 0 is that node itself.
    PN_RESULT,
    // (x, valid, size?) -> x, an integer. If any element of `valid` (bool, x's shape) is false,
    // every value that depends on this one carries a fault. Attributes: pn_check. Argument: NULL,
    // or the address of a lasting string, to end the fault's message. Variant: a pn_check_kind.
    // Only the pad pass adds `size`, an i64 PN_SCALAR that stands for the size in the attributes.
    PN_CHECK,
    // (x[n], no view) -> what a pn_collective_kind makes of every rank's x, whose parts are equal.
    // The
    // source of a PN_SEND gets nothing of use. It runs even if nothing uses it, in its order among
    // collectives. It is never an update, and only a target with links gets one. Attributes:
    // pn_collective.
    PN_COLLECTIVE,

    // The rest are compounds. These have an expansion in terms of those above (see compounds/),
    // which a target gets unless it has a kernel of its own. Matrices are the last two axes.

    // (q[b, h, lq, d], k[b, g, lk, d], v[b, g, lk, dv], seeds[b, h, lq]?, mask[b, h, lq, lk]?) ->
    // out[b, lq, h, dv] and logsumexp[b, h, lq], both in q's math dtype. Query head i uses key head
    // i / (h / g). The mask is added to the scaled scores, and has q's dtype or its math dtype. A
    // row with every key masked gives zeros, and a logsumexp of zero. The seeds, of i32, are there
    // only with dropout. Attributes: pn_attention.
    PN_ATTENTION,
    // (q, k, v, out[b, h, lq, dv], logsumexp, grad_out[b, h, lq, dv], seeds?, mask?) -> three
    // gradients in q's math dtype: [b, lq, h, d], [b, lk, g, d] and [b, lk, g, dv]. `out` and
    // `grad_out` have q's dtype. Attributes: pn_attention.
    PN_ATTENTION_BACKWARD,
    // (x[m, k], weights[n, k] of i8, scales[n]) -> [m, n], in x's math dtype: x times the
    // transposed weights, with each column scaled. Variant: a pn_precision.
    PN_QUANTIZED_DOT,
    // (x[m, k], codes[n, k / 2] of u8, ranges[n, groups, 2] of bf16) -> [m, n], in x's math dtype:
    // x times the transposed weights. A byte holds two codes, the earlier in its low half. A weight
    // is code * step + least, which are the two numbers of its group. A group's length is a power
    // of two, from PN_SHORTEST_GROUP to PN_LONGEST_GROUP. Variant: a pn_precision.
    PN_INT4_DOT,
    // (x[m, k], y[n, k]), both the u8 bytes of float8s -> f32[m, n]: x times the transposed y.
    // Attributes: for each, 0 if its format is e4m3fn and 1 if e5m2.
    PN_FLOAT8_DOT,
    // (re[rows, n], im[rows, n]) -> the two parts of each row's discrete Fourier transform, not
    // normalized. On PN_ON_FLOATS. Variant: a pn_fourier_direction.
    PN_FOURIER,
    // (a[..., m, n]) -> L below the diagonal and U in the rest, and exchanges[..., min(m, n), 1] of
    // i64: PA = LU, where P exchanges row k with row exchanges[k], in order. On PN_ON_FLOATS.
    PN_LU,
    // (a[..., n, n]) -> the lower triangle L of A = LL'. It reads only the lower triangle of A.
    PN_CHOLESKY,
    // (a[..., n, n], b[..., n, k]) -> the X of AX = B, where A is a triangle of `a`, whose batch
    // axes broadcast. Variant: a pn_triangle. Attribute: whether the diagonal is taken to be ones.
    PN_SOLVE_TRIANGLE,

    // These have no expansion, and are recorded only where pn_has_kernel holds. A matrix that is
    // marked ' is given transposed, which is how LAPACK writes it.

    // (a, b, ends[groups] of i64) -> a product for each group, in the factors' math dtype. A group
    // runs from the end before it to its own; ends are clamped so that they rise. Variant: a
    // pn_grouping.
    PN_GROUPED_DOT,
    // (x[rows, n], weight[n], bias[n], epsilon) -> each row normalized, scaled and shifted, in x's
    // dtype, and each row's mean[rows] and reciprocal deviation[rows]. All else is f32.
    PN_LAYER_NORM,
    // (x, weight, grad, mean, reciprocal deviation) -> the gradients of x, the weight and the bias.
    PN_LAYER_NORM_BACKWARD,
    // (a[batch, m, k], b[batch, n, k]) -> [batch, m, n]: over k, the sum of each pair's squared
    // differences. Variant: whether it is of their magnitudes instead.
    PN_DISTANCES,
    // (x[outer, h, w, inner], rows, columns) -> x after a PN_GATHER along each of its middle axes.
    PN_GATHER_GRID,
    // (re[outer, n, inner], im[outer, n, inner]) -> as PN_FOURIER, along the middle axis; only as
    // many of the first frequencies as the results have room for.
    PN_FOURIER_COLUMNS,
    // (x[images, h, w, c], weight[taps down, taps across, c] of f32) -> f32[images, down, across,
    // c]:
    // each channel convolved with its own weights. Attributes: pn_window.
    PN_DEPTHWISE,
    // (x[images, c, h, w], rows[images, points], columns[images, points]) -> [images, c, points]: x
    // interpolated at those coordinates, with zeros around it. x spans fewer than 2^31 elements.
    PN_BILINEAR,
    // (x, y), both i64 of one shape -> where Euclid's algorithm ends, with remainders as PN_REM's.
    PN_GCD,
    // (mask[n]) -> i64: the positions of its first true elements, and -1 where there are no more.
    PN_TRUE_POSITIONS,
    // (x[outer, size, inner], sources[n], targets[n], weights[n]?) -> [outer, count, inner], in x's
    // math dtype, which the weights have too. Slice t is the sum, in order, of weights[j] times
    // slice sources[j] for each j whose target is t. A source is clamped, and a target out of range
    // is dropped.
    PN_SPARSE_DOT,
    // (exchanges[..., k, 1], x[..., m, n]) -> Px, for the P of a PN_LU, whose batch axes broadcast.
    // Variant: whether it is P'x instead.
    PN_EXCHANGE_ROWS,
    // (a[..., m, n]) -> factors'[..., n, m] and scales[..., min(m, n)]. R is on and above the
    // diagonal of the factors, and Q's Householder reflectors are below it.
    PN_QR,
    // (factors[..., m, n], scales[..., k], x[..., m, p]?) -> what a pn_reflection says, '.
    PN_REFLECT,
    // (a[..., m, n]) -> the singular values, falling, and unless a pn_vectors says otherwise U' and
    // V, where A = U diag(S) V'. It faults if an element is not finite.
    PN_SVD,
    // (a[..., n, n]) -> the eigenvalues of a symmetric matrix, rising, and unless a pn_vectors says
    // otherwise its eigenvectors'. It faults if they do not converge. Attribute: a pn_triangle.
    PN_EIGH,
    // (inputs[t, b, 4h], weight[4h, h], hidden[b, h], cell[b, h]) -> an LSTM's hidden[t, b, h] at
    // each step, and saved[t, b, 5h]: its four gates, and its cell. A step's gates come from its
    // input plus the last hidden state times the transposed weight. Variant: a pn_direction of
    // time.
    PN_LSTM,
    // (grad_hidden[t, b, h], weight, grad_cell[b, h], cell, saved) -> the gradients of PN_LSTM's
    // inputs, hidden and cell. `grad_cell` is of the last step's. Variant: as there.
    PN_LSTM_BACKWARD,
    PN_PRIMITIVE_COUNT,
} pn_primitive;

static inline bool pn_is_compound(pn_primitive primitive) { return primitive >= PN_ATTENTION; }

enum { PN_MAX_RESULTS = 3 };  // of a compound
enum { PN_MAX_CARRIED = 32 }; // by a loop

enum { PN_SHORTEST_GROUP = 32, PN_LONGEST_GROUP = 256 }; // of a PN_INT4_DOT

#define PN_WORDS(attributes) ((int)(sizeof(attributes) / sizeof(int64_t)))

// The variant of a PN_READ or a PN_WRITE.
typedef enum pn_access {
    PN_ACCESS_PLAIN,
    PN_ACCESS_WRAPS, // its offset keeps it from being a box (see box.h)
    PN_ACCESS_MOVES, // it is a box, whose offset is known to change from run to run
} pn_access;

// Sets of dtypes, one bit each.
enum {
    PN_ON_BOOL = 1 << PN_BOOL,
    PN_ON_INTEGERS = 1 << PN_I32 | 1 << PN_I64,
    PN_ON_FLOATS = 1 << PN_F32 | 1 << PN_F64,
    PN_ON_NUMBERS = PN_ON_INTEGERS | PN_ON_FLOATS,
    PN_ON_BITS = PN_ON_INTEGERS | PN_ON_BOOL,
    PN_ON_MATH = PN_ON_NUMBERS | PN_ON_BOOL,
    PN_ON_ALL = (1 << PN_DTYPE_COUNT) - 1,
};

// X(NAME, name, operands, dtypes). Operands share a dtype, but for select's first, which is bool.
// Comparisons give bool. Integers wrap. Integer div and rem truncate, and give 0 for a zero
// divisor; float rem is fmod. round goes to even. max and min keep NaN. A shift by a negative
// count, or by the width or more, shifts everything out; shift_right keeps the sign.
#define PN_MAP_OPS(X)                                                                              \
    X(COPY, copy, 1, PN_ON_ALL)                                                                    \
    X(NEG, neg, 1, PN_ON_NUMBERS)                                                                  \
    X(ABS, abs, 1, PN_ON_NUMBERS)                                                                  \
    X(NOT, not, 1, PN_ON_BITS)                                                                     \
    X(FLOOR, floor, 1, PN_ON_FLOATS)                                                               \
    X(CEIL, ceil, 1, PN_ON_FLOATS)                                                                 \
    X(TRUNC, trunc, 1, PN_ON_FLOATS)                                                               \
    X(ROUND, round, 1, PN_ON_FLOATS)                                                               \
    X(FLUSH_SUBNORMAL, flush_subnormal, 1, PN_ON_FLOATS)                                           \
    X(SQRT, sqrt, 1, PN_ON_FLOATS)                                                                 \
    X(RSQRT, rsqrt, 1, PN_ON_FLOATS)                                                               \
    X(EXP, exp, 1, PN_ON_FLOATS)                                                                   \
    X(EXPM1, expm1, 1, PN_ON_FLOATS)                                                               \
    X(LOG, log, 1, PN_ON_FLOATS)                                                                   \
    X(LOG1P, log1p, 1, PN_ON_FLOATS)                                                               \
    X(LOGISTIC, logistic, 1, PN_ON_FLOATS)                                                         \
    X(TANH, tanh, 1, PN_ON_FLOATS)                                                                 \
    X(ERF, erf, 1, PN_ON_FLOATS)                                                                   \
    X(SIN, sin, 1, PN_ON_FLOATS)                                                                   \
    X(COS, cos, 1, PN_ON_FLOATS)                                                                   \
    X(ADD, add, 2, PN_ON_NUMBERS)                                                                  \
    X(SUB, sub, 2, PN_ON_NUMBERS)                                                                  \
    X(MUL, mul, 2, PN_ON_NUMBERS)                                                                  \
    X(DIV, div, 2, PN_ON_NUMBERS)                                                                  \
    X(REM, rem, 2, PN_ON_NUMBERS)                                                                  \
    X(POW, pow, 2, PN_ON_FLOATS)                                                                   \
    X(ATAN2, atan2, 2, PN_ON_FLOATS)                                                               \
    X(COPY_SIGN, copy_sign, 2, PN_ON_FLOATS)                                                       \
    X(MAX, max, 2, PN_ON_MATH)                                                                     \
    X(MIN, min, 2, PN_ON_MATH)                                                                     \
    X(AND, and, 2, PN_ON_BITS)                                                                     \
    X(OR, or, 2, PN_ON_BITS)                                                                       \
    X(XOR, xor, 2, PN_ON_BITS)                                                                     \
    X(SHIFT_LEFT, shift_left, 2, PN_ON_INTEGERS)                                                   \
    X(SHIFT_RIGHT, shift_right, 2, PN_ON_INTEGERS)                                                 \
    X(EQ, eq, 2, PN_ON_MATH)                                                                       \
    X(NE, ne, 2, PN_ON_MATH)                                                                       \
    X(LT, lt, 2, PN_ON_MATH)                                                                       \
    X(LE, le, 2, PN_ON_MATH)                                                                       \
    X(SELECT, select, 3, PN_ON_ALL)

typedef enum pn_map_op {
#define PN_ENUMERATE(NAME, name, operands, dtypes) PN_##NAME,
    PN_MAP_OPS(PN_ENUMERATE)
#undef PN_ENUMERATE
        PN_MAP_OP_COUNT
} pn_map_op;

static inline bool pn_is_comparison(pn_map_op op) { return op >= PN_EQ && op <= PN_LE; }

// Sum and product take PN_ON_NUMBERS. Max and min take PN_ON_MATH, and keep NaN.
typedef enum pn_fold {
    PN_FOLD_SUM,
    PN_FOLD_PRODUCT,
    PN_FOLD_MAX,
    PN_FOLD_MIN,
    PN_FOLD_COUNT,
} pn_fold;

// What folds two elements.
static inline pn_map_op pn_map_of_fold(pn_fold fold) {
    return (const pn_map_op[PN_FOLD_COUNT]){PN_ADD, PN_MUL, PN_MAX, PN_MIN}[fold];
}

// What folding no elements gives.
pn_number pn_fold_identity(pn_fold fold, pn_dtype dtype);

typedef struct pn_axes {
    int64_t first, count;
} pn_axes;

typedef enum pn_direction { PN_ASCENDING, PN_DESCENDING } pn_direction;

// Where an index repeats, the host takes the updates in order. All but replacing are as the
// pn_fold of the same number.
typedef enum pn_scatter {
    PN_SCATTER_ADD = PN_FOLD_SUM,
    PN_SCATTER_MULTIPLY = PN_FOLD_PRODUCT,
    PN_SCATTER_MAX = PN_FOLD_MAX,
    PN_SCATTER_MIN = PN_FOLD_MIN,
    PN_SCATTER_REPLACE,
} pn_scatter;

enum { PN_MAX_SPATIAL_RANK = 3 };

// Along each spatial axis, tap t of output position o is input position
// o * stride + t * dilation - padding. Taps that miss the input, at either end, are skipped; the
// result's shape says how many positions there are. Entries for absent axes are zero.
typedef struct pn_window {
    int64_t sizes[PN_MAX_SPATIAL_RANK], strides[PN_MAX_SPATIAL_RANK];
    int64_t dilations[PN_MAX_SPATIAL_RANK], padding[PN_MAX_SPATIAL_RANK];
} pn_window;

// On PN_ON_FLOATS. The maximum keeps NaN. PN_POOL_ARGMAX gives i64: the row-major position, among
// the spatial axes, of the window's last NaN, or else of its first maximum.
typedef enum pn_pooling { PN_POOL_SUM, PN_POOL_MAX, PN_POOL_ARGMAX } pn_pooling;

// A convolution relates input[n, c, spatial...], weight[o, c / groups, window...] and
// output[n, o, spatial...]. Each part computes one of them, or its gradient, from the other two.
typedef enum pn_convolution_part {
    PN_CONVOLVE_OUTPUT, // (input, weight)
    PN_CONVOLVE_INPUT,  // (output, weight): also the transposed convolution
    PN_CONVOLVE_WEIGHT, // (input, output)
} pn_convolution_part;

typedef struct pn_convolution {
    pn_window window;
    int64_t groups;
    int64_t precision; // a pn_precision, which the builder fills in
} pn_convolution;

typedef struct pn_attention {
    double scale;
    int64_t causal;    // if not zero, query i sees only keys 0 to i
    int64_t precision; // a pn_precision, which the builder fills in
    int64_t dropped;   // how many weights in 2^32 dropout sets to zero
} pn_attention;

typedef enum pn_fourier_direction { PN_FORWARD, PN_INVERSE } pn_fourier_direction;

enum { PN_LARGEST_RADIX = 31 }; // of a short PN_FOURIER

// Which part of a matrix is read.
typedef enum pn_triangle { PN_LOWER, PN_UPPER } pn_triangle;

typedef enum pn_grouping {
    PN_GROUP_ROWS,  // (a[rows, k], b[groups, k, n]) -> [rows, n], with zeros after the last group
    PN_GROUP_DEPTH, // (a[m, depth], b[depth, n]) -> [groups, m, n]
} pn_grouping;

// The first n columns of the Q that the reflectors make; or Qx; or Q'x.
typedef enum pn_reflection { PN_FORM_Q, PN_APPLY_Q, PN_APPLY_TRANSPOSED_Q } pn_reflection;

// How many singular vectors or eigenvectors are wanted: one for each value, or a whole basis.
typedef enum pn_vectors { PN_NO_VECTORS, PN_OWN_VECTORS, PN_ALL_VECTORS } pn_vectors;

// A derivative checks again the indices that its operator has checked, so nothing need wait for it.
typedef enum pn_check_kind { PN_CHECK_FIRST, PN_CHECK_REPEATED } pn_check_kind;

typedef struct pn_collective {
    int64_t fold; // a pn_fold, on floats or PN_ON_INTEGERS
    int64_t source, destination, tag;
    int64_t is_joined; // it may share a program, since the ranks have agreed on the whole graph
    pn_group *group;   // last, since a hash that ranks compare leaves it out
} pn_collective;

// A fault's message is `before`, the first invalid element of x, `after`, and any size.
typedef struct pn_check {
    int64_t status; // a pn_status
    char before[64], after[72];
    int64_t has_size, size;
} pn_check;

#endif
