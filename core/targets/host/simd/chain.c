// Choosing a link's action costs a few cycles, which a block of vectors shares.
#include "targets/host/simd/chain.h"

#include "base/dtype.h"
#include "ponte/kernel/math.h"
#include "targets/host/simd/elementwise.h"
#include "targets/host/simd/halves.h"
#include "targets/host/simd/reals.h"

// What a chain is working on. But for `first` and `some`, these are constants.
typedef struct block {
    pn_dtype dtype;
    int size, lanes, vectors;
    int64_t first; // element
    int64_t some;  // elements in a vector; at least `lanes`, but in the last block
} block;

typedef struct runs {
    const void *const *data;
    const bool *uniform;
    int64_t ahead;
} runs;

// Where the block starts in a run. The compiler must not see through this, or it would compute
// every vector's address ahead of the branches, and run out of registers.
PN_INLINE char *start_in(const void *run, int size, block at) {
    char *start = (char *)run + at.first * size;
    __asm__ volatile("" : "+r"(start));
    return start;
}

PN_INLINE pn_vbits take(const void *start, int vector, int size, block at) {
    const char *from = (char *)start + vector * at.lanes * size;
    return at.some < at.lanes ? pn_load_some(from, at.some, size)
                              : pn_load_low(from, at.lanes * size);
}

PN_INLINE void put(const void *start, int vector, int size, block at, pn_vbits x) {
    char *to = (char *)start + vector * at.lanes * size;
    if (at.some < at.lanes)
        pn_store_some(to, x, at.some, size);
    else
        pn_store_low(to, x, at.lanes * size);
}

// A comparison gives a mask.
PN_INLINE pn_vbits map(int op, pn_dtype dtype, pn_vbits x, pn_vbits y) {
#define FORMULA(OP, T, t, KIND, formula)                                                           \
    if (op == PN_##OP && dtype == PN_##T) {                                                        \
        pn_v##t a = (pn_v##t)x, b = (pn_v##t)y;                                                    \
        (void)b;                                                                                   \
        return (pn_vbits)(formula);                                                                \
    }
    PN_LINKED_MAPS(FORMULA, F32, f32)
    PN_LINKED_MAPS(FORMULA, F64, f64)
    return x;
}

// As bools. AVX-512 makes those straight from its mask registers.
PN_INLINE pn_vbits compare(pn_map_op op, pn_vbits a, pn_vbits b, block at) {
#if defined(PN_BUILD_AVX512)
    __m128i ones = _mm_set1_epi8(1);
    __asm__("" : "+v"(ones)); // or each vector would have it broadcast again
#define TEST(OP, predicate)                                                                        \
    if (op == OP)                                                                                  \
        return _mm512_castsi128_si512(_mm_maskz_mov_epi8(                                          \
            at.size == 4 ? _mm512_cmp_ps_mask((pn_vf32)a, (pn_vf32)b, predicate)                   \
                         : _mm512_cmp_pd_mask((pn_vf64)a, (pn_vf64)b, predicate),                  \
            ones));
    TEST(PN_EQ, _CMP_EQ_OQ)
    TEST(PN_NE, _CMP_NEQ_UQ)
    TEST(PN_LT, _CMP_LT_OQ)
    TEST(PN_LE, _CMP_LE_OQ)
#endif
    return pn_bools_of_mask(map(op, at.dtype, a, b), at.size);
}

PN_INLINE pn_vbits widened(pn_vbits x, pn_dtype from, block at) {
    if (from != PN_BOOL) return pn_is_half(from) ? pn_f32_from_half(x, from) : x;
    pn_vbits ones = at.size == 4 ? (pn_vbits)pn_splat_f32(1) : (pn_vbits)pn_splat_f64(1);
    return pn_select_by_bools(x, ones, (pn_vbits){0}, at.size);
}

// One vector's share of an action that reads its operand.
PN_INLINE pn_vbits combine(int action, pn_vbits held, pn_vbits operand, pn_span bools, int vector,
                           block at) {
    if (action >= PN_LINK_LOAD) return widened(operand, (pn_dtype)(action - PN_LINK_LOAD), at);
    pn_map_op op = (pn_map_op)(action % PN_LINK_SWAPPED);
    pn_vbits a = action < PN_LINK_SWAPPED ? held : operand;
    pn_vbits b = action < PN_LINK_SWAPPED ? operand : held;
    if (op == PN_SELECT && bools.uniform) return *(const char *)bools.data ? a : b;
    if (op == PN_SELECT) return pn_select_by_bools(take(bools.data, vector, 1, at), a, b, at.size);
    if (!pn_is_comparison(op)) return map(op, at.dtype, a, b);
    put(bools.data, vector, 1, at, compare(op, a, b, at));
    return held;
}

PN_INLINE bool uses_bools(int action) {
    return action < PN_LINK_LOAD && action % PN_LINK_SWAPPED >= PN_EQ;
}

#define EACH_VECTOR _Pragma("GCC unroll 16") for (int i = 0; i < at.vectors; i++)

PN_INLINE void combine_all(int action, pn_vbits *held, pn_span operand, pn_span bools, block at) {
    const int size = action < PN_LINK_LOAD ? at.size : (int)pn_dtype_size(action - PN_LINK_LOAD);
    const bool has_bools = uses_bools(action) && !bools.uniform;
    if (operand.uniform) {
        pn_vbits x = pn_load_repeated(operand.data, size);
        PN_PIN(x);
        if (has_bools) bools.data = start_in(bools.data, 1, at);
        EACH_VECTOR held[i] = combine(action, held[i], x, bools, i, at);
    } else {
        const char *from = start_in(operand.data, size, at);
        if (has_bools) bools.data = start_in(bools.data, 1, at);
        EACH_VECTOR held[i] = combine(action, held[i], take(from, i, size, at), bools, i, at);
    }
}

// The action is a constant.
PN_INLINE void act(int action, const pn_link *link, runs r, pn_vbits *held, block at) {
    if (action == PN_LINK_SQUARE || action < PN_ADD) {
        EACH_VECTOR held[i] = map(action < PN_ADD ? action : PN_MUL, at.dtype, held[i], held[i]);
        return;
    }
    pn_span operand = {r.data[link->operand], r.uniform[link->operand]};
    if (action == PN_LINK_PREFETCH) {
        const int64_t size = link->element_bytes;
        const char *first = (const char *)operand.data + (at.first + r.ahead) * size;
        EACH_VECTOR __builtin_prefetch(first + i * at.lanes * size, 0, 2);
    } else if (action >= PN_LINK_STORE) {
        pn_dtype to = (pn_dtype)(action - PN_LINK_STORE);
        const int size = (int)pn_dtype_size(to);
        char *start = start_in(operand.data, size, at);
        EACH_VECTOR put(start, i, size, at,
                        pn_is_half(to) ? pn_half_from_f32((pn_vf32)held[i], to) : held[i]);
    } else if (!uses_bools(action)) {
        combine_all(action, held, operand, operand, at);
    } else if (action % PN_LINK_SWAPPED == PN_SELECT && r.uniform[link->bools]) {
        combine_all(action, held, operand, (pn_span){r.data[link->bools], true}, at);
    } else {
        combine_all(action, held, operand, (pn_span){r.data[link->bools], false}, at);
    }
}

#define CASE(action)                                                                               \
    case action: act(action, link, r, held, at); break;
#define ONE_WAY(OP, ...) CASE(PN_##OP)
#define BOTH_WAYS(OP, ...) CASE(PN_##OP) CASE(PN_LINK_SWAPPED + PN_##OP)
#define MOVES(T, is_possible)                                                                      \
    case PN_LINK_LOAD + PN_##T:                                                                    \
        if (is_possible) act(PN_LINK_LOAD + PN_##T, link, r, held, at);                            \
        break;                                                                                     \
    case PN_LINK_STORE + PN_##T:                                                                   \
        if (is_possible) act(PN_LINK_STORE + PN_##T, link, r, held, at);                           \
        break;

enum { MOST_VECTORS = PN_VECTOR_REGISTERS / 2, FEWER_VECTORS = 4 };

PN_INLINE void run_block(const pn_chain *chain, runs r, block at) {
    pn_vbits held[MOST_VECTORS];
    EACH_VECTOR held[i] = (pn_vbits){0};
    for (const pn_link *link = chain->links;; link++) {
        switch (link->action) {
            PN_UNARY_LINKS(ONE_WAY, , )
            PN_BINARY_LINKS(BOTH_WAYS, , )
            PN_COMPARISONS(BOTH_WAYS, , )
            BOTH_WAYS(SELECT, )
            CASE(PN_LINK_SQUARE)
            CASE(PN_LINK_PREFETCH)
            CASE(PN_LINK_LOAD + PN_BOOL)
            MOVES(F16, at.dtype == PN_F32)
            MOVES(BF16, at.dtype == PN_F32)
            MOVES(F32, at.dtype == PN_F32)
            MOVES(F64, at.dtype == PN_F64)
        case PN_LINK_END: return;
        default: __builtin_unreachable();
        }
    }
}

PN_INLINE void run(const pn_chain *chain, runs r, int64_t count, pn_dtype dtype) {
    const int size = (int)pn_dtype_size(dtype), lanes = PN_VECTOR_BYTES / size;
    int64_t first = 0;
    for (; count - first >= MOST_VECTORS * lanes; first += MOST_VECTORS * lanes)
        run_block(chain, r, (block){dtype, size, lanes, MOST_VECTORS, first, lanes});
    for (; count - first >= FEWER_VECTORS * lanes; first += FEWER_VECTORS * lanes)
        run_block(chain, r, (block){dtype, size, lanes, FEWER_VECTORS, first, lanes});
    for (; first < count; first += lanes)
        run_block(chain, r, (block){dtype, size, lanes, 1, first, count - first});
}

static void run_f32(const pn_chain *chain, const void *const *data, const bool *uniform,
                    int64_t count, int64_t ahead) {
    run(chain, (runs){data, uniform, ahead}, count, PN_F32);
}

static void run_f64(const pn_chain *chain, const void *const *data, const bool *uniform,
                    int64_t count, int64_t ahead) {
    run(chain, (runs){data, uniform, ahead}, count, PN_F64);
}

const pn_chain_loops PN_ISA_TABLE(pn_chain_loops) = {{[PN_F32] = run_f32, [PN_F64] = run_f64}};
