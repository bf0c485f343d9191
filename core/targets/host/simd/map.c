// The loops of PN_MAP. Each is one line in a table: a formula over vectors `a` and `b`, which
// elementwise.h runs along the operands.
#include <float.h>

#include "targets/host/simd/binary_math.h"
#include "targets/host/simd/chain.h"
#include "targets/host/simd/elementwise.h"

// X(operator, dtype, lane type, kind of step, formula). A step is a function of whole VECTORS, or
// a TEST, whose formula gives a mask.
#define LEAST_NORMAL_F32 FLT_MIN
#define LEAST_NORMAL_F64 DBL_MIN

#define FLOAT_LOOPS(X, T, t)                                                                       \
    X(FLUSH_SUBNORMAL, T, t, VECTORS, pn_select(pn_abs_##t(a) < LEAST_NORMAL_##T, a * 0, a))       \
    X(RSQRT, T, t, VECTORS, 1 / pn_sqrt_##t(a))                                                    \
    X(EXP, T, t, VECTORS, pn_exp_##t(a))                                                           \
    X(EXPM1, T, t, VECTORS, pn_expm1_##t(a))                                                       \
    X(LOG, T, t, VECTORS, pn_log_##t(a))                                                           \
    X(LOG1P, T, t, VECTORS, pn_log1p_##t(a))                                                       \
    X(LOGISTIC, T, t, VECTORS, pn_logistic_##t(a))                                                 \
    X(TANH, T, t, VECTORS, pn_tanh_##t(a))                                                         \
    X(ERF, T, t, VECTORS, pn_erf_##t(a))                                                           \
    X(SIN, T, t, VECTORS, pn_sin_##t(a))                                                           \
    X(COS, T, t, VECTORS, pn_cos_##t(a))                                                           \
    X(REM, T, t, VECTORS, pn_fmod_##t(a, b))                                                       \
    X(POW, T, t, VECTORS, pn_pow_##t(a, b))                                                        \
    X(ATAN2, T, t, VECTORS, pn_atan2_##t(a, b))                                                    \
    PN_LINKED_MAPS(X, T, t)

// Whatever may wrap is done on unsigned lanes.
#define REMAINDER(U, quotient) (((U)a - (U)(quotient) * (U)b) & (U)(b != 0))
#define INTEGER_LOOPS(X, T, bits)                                                                  \
    X(NEG, T, u##bits, VECTORS, -a)                                                                \
    X(ABS, T, u##bits, VECTORS, pn_select((pn_vi##bits)a < 0, -a, a))                              \
    X(NOT, T, u##bits, VECTORS, ~a)                                                                \
    X(ADD, T, u##bits, VECTORS, a + b)                                                             \
    X(SUB, T, u##bits, VECTORS, a - b)                                                             \
    X(MUL, T, u##bits, VECTORS, (a) * (b))                                                         \
    X(DIV, T, i##bits, VECTORS, pn_divide_i##bits(a, b))                                           \
    X(REM, T, i##bits, VECTORS, REMAINDER(pn_vu##bits, pn_divide_i##bits(a, b)))                   \
    X(MAX, T, i##bits, VECTORS, pn_max_i##bits(a, b))                                              \
    X(MIN, T, i##bits, VECTORS, pn_min_i##bits(a, b))                                              \
    X(AND, T, u##bits, VECTORS, (a) & (b))                                                         \
    X(OR, T, u##bits, VECTORS, a | b)                                                              \
    X(XOR, T, u##bits, VECTORS, a ^ b)                                                             \
    X(SHIFT_LEFT, T, u##bits, VECTORS, (a << b % bits) & (pn_vu##bits)(b < bits))                  \
    X(SHIFT_RIGHT, T, u##bits, VECTORS,                                                            \
      (pn_vi##bits)a >> (pn_vi##bits)((b | (pn_vu##bits)(b >= bits)) % bits))                      \
    PN_COMPARISONS(X, T, i##bits)

#define BOOL_LOOPS(X)                                                                              \
    X(COPY, BOOL, u8, TEST, a != 0)                                                                \
    X(NOT, BOOL, u8, TEST, a == 0)                                                                 \
    X(MAX, BOOL, u8, TEST, (a | b) != 0)                                                           \
    X(MIN, BOOL, u8, TEST, (a != 0) & (b != 0))                                                    \
    X(AND, BOOL, u8, TEST, (a != 0) & (b != 0))                                                    \
    X(OR, BOOL, u8, TEST, (a | b) != 0)                                                            \
    X(XOR, BOOL, u8, TEST, (a == 0) ^ (b == 0))                                                    \
    X(EQ, BOOL, u8, TEST, (a == 0) == (b == 0))                                                    \
    X(NE, BOOL, u8, TEST, (a == 0) ^ (b == 0))                                                     \
    X(LT, BOOL, u8, TEST, (a == 0) & (b != 0))                                                     \
    X(LE, BOOL, u8, TEST, (a == 0) | (b != 0))

#define LOOPS(X)                                                                                   \
    FLOAT_LOOPS(X, F32, f32)                                                                       \
    FLOAT_LOOPS(X, F64, f64)                                                                       \
    INTEGER_LOOPS(X, I32, 32)                                                                      \
    INTEGER_LOOPS(X, I64, 64)                                                                      \
    BOOL_LOOPS(X)

#define COUNT_OPERANDS(NAME, name, operands, dtypes) OPERANDS_OF_##NAME = operands,
enum { PN_MAP_OPS(COUNT_OPERANDS) };

// For each kind of step: how it sees an operand, what it gives, and its lanes and result size.
#define VECTORS_OPERAND(name, V, x) V name = (V)x
#define VECTORS_RESULT(V, y) (pn_vbits)(y)
#define VECTORS_SHAPE(size) PN_VECTOR_BYTES / size, size
#define TEST_OPERAND VECTORS_OPERAND
#define TEST_RESULT(V, y) pn_bools_of_mask((pn_vbits)(y), LANE_SIZE(V))
#define TEST_SHAPE(size) PN_VECTOR_BYTES / size, 1
#define LANE_SIZE(V) (int)sizeof((V){0}[0])

#define DEFINE_LOOP(OP, T, t, KIND, formula)                                                       \
    PN_INLINE pn_vbits step_##OP##_##T(pn_vbits x, pn_vbits y, pn_vbits z) {                       \
        KIND##_OPERAND(a, pn_v##t, x);                                                             \
        KIND##_OPERAND(b, pn_v##t, y);                                                             \
        (void)b;                                                                                   \
        return KIND##_RESULT(pn_v##t, formula);                                                    \
    }                                                                                              \
    static void loop_##OP##_##T(void *out, const pn_span *in, int64_t count,                       \
                                const void *upcoming) {                                            \
        const int size = LANE_SIZE(pn_v##t), b_size = OPERANDS_OF_##OP > 1 ? size : 0;             \
        pn_run_steps(step_##OP##_##T, KIND##_SHAPE(size), size, b_size, 0, out, in, count,         \
                     upcoming);                                                                    \
    }
LOOPS(DEFINE_LOOP)

// Copy and select only move bits, so dtypes of one size share them.
PN_INLINE pn_vbits copy_step(pn_vbits a, pn_vbits b, pn_vbits c) { return a; }

#define DEFINE_MOVING_LOOPS(size)                                                                  \
    PN_INLINE pn_vbits select_step_##size(pn_vbits condition, pn_vbits a, pn_vbits b) {            \
        return pn_select_by_bools(condition, a, b, size);                                          \
    }                                                                                              \
    static void select_##size(void *out, const pn_span *in, int64_t count, const void *upcoming) { \
        pn_run_steps(select_step_##size, VECTORS_SHAPE(size), 1, size, size, out, in, count,       \
                     upcoming);                                                                    \
    }                                                                                              \
    static void copy_##size(void *out, const pn_span *in, int64_t count, const void *upcoming) {   \
        pn_run_steps(copy_step, VECTORS_SHAPE(size), size, 0, 0, out, in, count, upcoming);        \
    }
DEFINE_MOVING_LOOPS(1)
DEFINE_MOVING_LOOPS(2)
DEFINE_MOVING_LOOPS(4)
DEFINE_MOVING_LOOPS(8)

PN_INLINE pn_vbits select_step_bool(pn_vbits condition, pn_vbits a, pn_vbits b) {
    return (pn_vbits)pn_truth(select_step_1(condition, a, b));
}

static void select_bool(void *out, const pn_span *in, int64_t count, const void *upcoming) {
    pn_run_steps(select_step_bool, VECTORS_SHAPE(1), 1, 1, 1, out, in, count, upcoming);
}

#define ENTRY(OP, T, t, KIND, formula) [PN_##OP][PN_##T] = loop_##OP##_##T,
#define MOVING_ENTRIES(T, size) [PN_COPY][PN_##T] = copy_##size, [PN_SELECT][PN_##T] = select_##size

const pn_map_loops PN_ISA_TABLE(pn_map_loops) = {{
    [PN_SELECT][PN_BOOL] = select_bool,
    MOVING_ENTRIES(U8, 1),
    MOVING_ENTRIES(U16, 2),
    MOVING_ENTRIES(U32, 4),
    MOVING_ENTRIES(U64, 8),
    MOVING_ENTRIES(I8, 1),
    MOVING_ENTRIES(I16, 2),
    MOVING_ENTRIES(I32, 4),
    MOVING_ENTRIES(I64, 8),
    MOVING_ENTRIES(F16, 2),
    MOVING_ENTRIES(BF16, 2),
    MOVING_ENTRIES(F32, 4),
    MOVING_ENTRIES(F64, 8),
    LOOPS(ENTRY) // the rest
}};
