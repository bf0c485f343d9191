// A chip's arithmetic, written in the exact arithmetic of the primitives.
#include "emulation/effects.h"

#include <math.h>

#include "base/strides.h"

enum { MOST_OPERANDS = 3 }; // of any primitive that is rewritten here

static pn_value *by_way_of(pn_builder *b, pn_value *x, pn_dtype dtype) {
    return pn_convert(b, pn_convert(b, x, dtype), x->dtype);
}

static pn_value *finite_or_zero(pn_builder *b, pn_value *x) {
    return pn_select(b, pn_lt(b, pn_abs(b, x), pn_literal(b, x, INFINITY)), x, pn_literal(b, x, 0));
}

pn_value *pn_low_32_bits(pn_builder *b, pn_value *x) { return by_way_of(b, x, PN_I32); }

pn_value *pn_nearest_float32(pn_builder *b, pn_value *x) { return by_way_of(b, x, PN_F32); }

pn_value *pn_nearest_float32_pair(pn_builder *b, pn_value *x) {
    pn_value *high = pn_nearest_float32(b, x);
    pn_value *low = pn_nearest_float32(b, finite_or_zero(b, pn_sub(b, x, high)));
    return pn_select(b, pn_eq(b, low, pn_literal(b, x, 0)), high, pn_add(b, high, low));
}

static pn_value *record_with(pn_builder *b, const pn_value *description, pn_dtype dtype,
                             pn_value **operands) {
    pn_value changed = *description;
    changed.dtype = dtype;
    changed.operands = operands;
    return pn_record(b, &changed);
}

typedef struct pieces {
    pn_value *leading; // the first of `finite`, but with infinities and NaN
    pn_value *finite[3];
} pieces;

// Made in x's own memory order, so that a transposed weight is not copied across the grain.
static pieces split(pn_builder *b, pn_value *x, int count, bool flushes) {
    int64_t strides[PN_MAX_RANK];
    int order[PN_MAX_RANK];
    pn_strides_of(x, strides);
    pn_memory_order(x->rank, x->sizes, strides, order);
    pn_value *rest = pn_widen(b, pn_permute(b, x, order));
    if (flushes) rest = pn_flush_subnormal(b, rest);
    pieces p = {pn_unpermute(b, pn_convert(b, rest, PN_BF16), order)};
    for (int i = 0; i < count && count > 1; i++) {
        pn_value *piece = finite_or_zero(b, by_way_of(b, rest, PN_BF16));
        p.finite[i] = pn_unpermute(b, pn_convert(b, piece, PN_BF16), order);
        rest = pn_sub(b, rest, piece);
    }
    return p;
}

// With pieces 0, 1 and 2 as H, M and L, a precision of n pieces takes each pair whose numbers sum
// to less than n. The small terms are added first. Only HH sees an infinity, which would turn any
// other term into NaN.
pn_value *pn_record_in_pieces(pn_builder *b, const pn_value *product, bool flushes) {
    int64_t precision = product->primitive == PN_DOT
                            ? product->variant
                            : ((const pn_convolution *)product->attributes)->precision;
    int count = precision == PN_MEDIUM ? 1 : precision == PN_HIGH ? 2 : 3;
    pieces x = split(b, product->operands[0], count, flushes);
    pieces y = split(b, product->operands[1], count, flushes);
    pn_value *sum = NULL;
    for (int order = count - 1; order >= 0; order--)
        for (int i = 0; i <= order; i++) {
            pn_value *pair[] = {order ? x.finite[i] : x.leading,
                                order ? y.finite[order - i] : y.leading};
            pn_value *term = record_with(b, product, PN_F32, pair);
            sum = sum ? pn_add(b, sum, term) : term;
        }
    return flushes ? pn_flush_subnormal(b, sum) : sum;
}

pn_value *pn_record_in_float32(pn_builder *b, const pn_value *description) {
    pn_value *operands[MOST_OPERANDS];
    for (int i = 0; i < description->operand_count; i++) {
        bool is_index = description->primitive == PN_SCATTER && i == 1;
        pn_value *x = description->operands[i];
        operands[i] = is_index ? x : pn_convert(b, x, PN_F32);
    }
    return pn_convert(b, record_with(b, description, PN_F32, operands), description->dtype);
}

static bool is_flushed(const pn_value *x) {
    const pn_value *base = x->primitive == PN_READ ? x->operands[0] : x;
    return x->dtype != PN_F32 || (base->primitive == PN_MAP && base->variant == PN_FLUSH_SUBNORMAL);
}

static bool only_moves_bits(pn_map_op op) {
    return op == PN_COPY || op == PN_SELECT || op == PN_NEG || op == PN_ABS;
}

pn_value *pn_record_flushing(pn_builder *b, const pn_value *description) {
    const pn_value *d = description;
    bool is_map = d->primitive == PN_MAP && !only_moves_bits((pn_map_op)d->variant);
    bool is_sum = d->primitive == PN_REDUCE || d->primitive == PN_SCAN || d->primitive == PN_DOT ||
                  d->primitive == PN_CONVOLUTION;
    if (!is_map && !is_sum) return pn_record(b, d);
    pn_value *operands[MOST_OPERANDS];
    for (int i = 0; i < d->operand_count; i++) {
        pn_value *x = d->operands[i];
        operands[i] = is_map && !is_flushed(x) ? pn_flush_subnormal(b, x) : x;
    }
    pn_value *result = record_with(b, d, d->dtype, operands);
    return is_flushed(result) ? result : pn_flush_subnormal(b, result);
}

static pn_value *unless_nan(pn_builder *b, pn_value *x, pn_value *otherwise) {
    return pn_select(b, pn_eq(b, x, x), x, otherwise);
}

pn_value *pn_record_dropping_nan(pn_builder *b, const pn_value *description) {
    const pn_value *d = description;
    if (!pn_is_float(d->dtype)) return NULL;
    if (d->primitive == PN_MAP && (d->variant == PN_MAX || d->variant == PN_MIN)) {
        pn_value *x = d->operands[0], *y = d->operands[1];
        pn_value *operands[] = {unless_nan(b, x, y), unless_nan(b, y, x)};
        return record_with(b, d, d->dtype, operands);
    }
    if (d->primitive != PN_REDUCE || (d->variant != PN_FOLD_MAX && d->variant != PN_FOLD_MIN))
        return NULL;
    pn_value *x = d->operands[0], *is_number = pn_eq(b, x, x), any = *d;
    pn_value *identity = pn_constant(b, x->dtype, pn_fold_identity((pn_fold)d->variant, x->dtype));
    pn_value *numbers = pn_select(b, is_number, x, identity);
    pn_value *folded = record_with(b, d, d->dtype, &numbers);
    any.variant = PN_FOLD_MAX;
    return pn_select(b, record_with(b, &any, PN_BOOL, &is_number), folded, pn_literal(b, x, NAN));
}
