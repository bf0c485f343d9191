// A chain is several cheap instructions on floats, run as one loop. It holds a few vectors in
// registers, and each link does one thing to them, so what only the next link needs is never
// stored. The bits are those of the separate loops. The table is static, and only borrows memory.
#ifndef PN_HOST_SIMD_CHAIN_H
#define PN_HOST_SIMD_CHAIN_H

#include "targets/host/simd/loops.h"

// The maps that take a few machine instructions, as rows of the table in map.c.
#define PN_UNARY_LINKS(X, T, t)                                                                    \
    X(NEG, T, t, VECTORS, -a)                                                                      \
    X(ABS, T, t, VECTORS, pn_abs_##t(a))                                                           \
    X(FLOOR, T, t, VECTORS, pn_floor_##t(a))                                                       \
    X(CEIL, T, t, VECTORS, pn_ceil_##t(a))                                                         \
    X(TRUNC, T, t, VECTORS, pn_with_sign_##t(pn_floor_##t(pn_abs_##t(a)), a))                      \
    X(ROUND, T, t, VECTORS, pn_round_##t(a))                                                       \
    X(SQRT, T, t, VECTORS, pn_sqrt_##t(a))
#define PN_BINARY_LINKS(X, T, t)                                                                   \
    X(ADD, T, t, VECTORS, a + b)                                                                   \
    X(SUB, T, t, VECTORS, a - b)                                                                   \
    X(MUL, T, t, VECTORS, (a) * (b))                                                               \
    X(DIV, T, t, VECTORS, a / b)                                                                   \
    X(COPY_SIGN, T, t, VECTORS, pn_with_sign_##t(pn_abs_##t(a), b))                                \
    X(MAX, T, t, VECTORS, pn_max_##t(a, b))                                                        \
    X(MIN, T, t, VECTORS, pn_min_##t(a, b))
#define PN_COMPARISONS(X, T, t)                                                                    \
    X(EQ, T, t, TEST, a == b)                                                                      \
    X(NE, T, t, TEST, a != b)                                                                      \
    X(LT, T, t, TEST, a < b)                                                                       \
    X(LE, T, t, TEST, a <= b)
#define PN_LINKED_MAPS(X, T, t)                                                                    \
    PN_UNARY_LINKS(X, T, t) PN_BINARY_LINKS(X, T, t) PN_COMPARISONS(X, T, t)

// A link's action is one of those pn_map_ops or PN_SELECT, of what is held and then of the link's
// operand; or else one of these. A comparison writes its bools, and keeps what was held.
enum {
    PN_LINK_SWAPPED = PN_MAP_OP_COUNT,  // plus a pn_map_op: of the operand, and then what is held
    PN_LINK_LOAD = 2 * PN_MAP_OP_COUNT, // plus the operand's dtype: the chain's, bool or a half
    PN_LINK_STORE = PN_LINK_LOAD + PN_DTYPE_COUNT, // likewise, but never bool
    PN_LINK_SQUARE = PN_LINK_STORE + PN_DTYPE_COUNT,
    PN_LINK_PREFETCH, // of what follows the operand
    PN_LINK_END,
};

// It names runs by their places in the loop's arrays.
typedef struct pn_link {
    int16_t action;
    int16_t operand, element_bytes;
    int16_t bools; // a comparison's result, or a select's condition
} pn_link;

typedef struct pn_chain pn_chain;

// A prefetch reaches `ahead` elements past those that the chain is working on. A run may be both
// read and written, at one element size, if it is not uniform.
typedef void pn_chain_loop(const pn_chain *chain, const void *const *data, const bool *uniform,
                           int64_t count, int64_t ahead);

struct pn_chain {
    pn_chain_loop *loop;
    pn_link links[];
};

typedef struct pn_chain_loops {
    pn_chain_loop *run[PN_DTYPE_COUNT]; // for f32 and f64
} pn_chain_loops;

PN_ISA_DECLARE(pn_chain_loops, pn_chain_loops);

#endif
