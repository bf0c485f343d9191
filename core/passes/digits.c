// A float32 holds every integer up to 2^24. So an integer is cut into digits, short enough that
// their sums stay below that, and the sums are put together again as integers.
#include "passes/digits.h"

#include "ir/formulas.h"
#include "passes/rewrite.h"

enum {
    EXACT_BITS = 24,
    FACTOR_BITS = 8, // as a bfloat16 has, so that the chip's fastest product is exact
    MOST_TERMS = 1 << (EXACT_BITS - 2 * FACTOR_BITS),
    MOST_UPDATES = 1 << 20,
    COMPARED_BITS = 16,
};

static int bits_of(const pn_value *x) { return 8 * (int)pn_dtype_size(x->dtype); }

// Fewer than its dtype has, if it was widened.
static int significant_bits(pn_value *x) {
    const pn_value *base = pn_base_of(x);
    bool was_integer = base->primitive == PN_CONVERT && !pn_is_float(base->operands[0]->dtype);
    return was_integer ? (int)pn_least(bits_of(base->operands[0]), bits_of(x)) : bits_of(x);
}

// `width` bits from bit `first` up. The top digit of the `bits` keeps the sign.
static pn_value *digit(pn_builder *b, pn_value *x, int bits, int first, int width) {
    if (first > 0) x = pn_shift_right(b, x, pn_literal(b, x, first));
    if (first + width < bits) x = pn_and(b, x, pn_literal(b, x, (1 << width) - 1));
    return pn_convert(b, pn_convert(b, x, PN_I32), PN_F32);
}

static pn_value *to_integer(pn_builder *b, pn_value *whole, pn_dtype dtype) {
    return pn_convert(b, pn_convert(b, whole, PN_I32), dtype);
}

static pn_value *plus_shifted(pn_builder *b, pn_value *total, pn_value *x, int first) {
    if (first > 0) x = pn_shift_left(b, x, pn_literal(b, x, first));
    return total ? pn_add(b, total, x) : x;
}

// From [batch, lines, depth] to [batch, runs, lines, terms], with zeros to fill the last run.
static pn_value *in_runs(pn_builder *b, pn_value *x) {
    int64_t batch = x->sizes[0], lines = x->sizes[1], depth = x->sizes[2];
    int64_t runs = pn_divide_up(depth, MOST_TERMS), terms = pn_divide_up(depth, runs);
    pn_value *pieces[] = {x, pn_zeros(b, x->dtype, PN_SIZES(batch, lines, runs * terms - depth))};
    x = pn_reshape(b, pn_concatenate(b, 2, pieces, 2), PN_SIZES(batch, lines, runs, terms));
    return pn_transpose(b, x, 1, 2);
}

pn_value *pn_dot_in_floats(pn_builder *b, const pn_value *dot) {
    int64_t batch = pn_product(dot->sizes, dot->rank - 2);
    pn_value *factors[2], *total = NULL;
    int bits[2];
    for (int i = 0; i < 2; i++) {
        const int64_t *matrix = dot->operands[i]->sizes + dot->rank - 2;
        bits[i] = significant_bits(dot->operands[i]);
        factors[i] = pn_opaque(b, dot->operands[i]);
        factors[i] = pn_reshape(b, factors[i], PN_SIZES(batch, matrix[0], matrix[1]));
        factors[i] = in_runs(b, i == 0 ? factors[i] : pn_transpose(b, factors[i], 1, 2));
    }
    for (int i = 0; i < bits[0]; i += FACTOR_BITS) {
        pn_value *x = digit(b, factors[0], bits[0], i, FACTOR_BITS);
        for (int j = 0; j < bits[1] && i + j < bits_of(dot); j += FACTOR_BITS) {
            pn_value *y = pn_transpose(b, digit(b, factors[1], bits[1], j, FACTOR_BITS), 2, 3);
            pn_value *sums = to_integer(b, pn_dot_at(b, PN_MEDIUM, x, y), dot->dtype);
            total = plus_shifted(b, total, pn_reduce(b, PN_FOLD_SUM, sums, 1U << 1), i + j);
        }
    }
    return total ? pn_reshape(b, total, dot->rank, dot->sizes) : pn_placeholder();
}

// A scatter along the middle axis of three.
typedef struct scattering {
    pn_value *base, *indices, *updates;
    int update_bits;
} scattering;

static pn_value *added(pn_builder *b, scattering s) {
    pn_value *zeros = pn_zeros(b, PN_F32, 3, s.base->sizes), *total = s.base;
    for (int64_t start = 0; start < s.indices->count; start += MOST_UPDATES) {
        int64_t count = pn_least(MOST_UPDATES, s.indices->count - start);
        pn_value *indices = pn_slice(b, s.indices, 0, start, count);
        pn_value *updates = pn_slice(b, s.updates, 1, start, count);
        int width = EXACT_BITS;
        while (count << width > 1 << EXACT_BITS)
            width--;
        for (int first = 0; first < s.update_bits; first += width) {
            pn_value *digits = digit(b, updates, s.update_bits, first, width);
            pn_value *sums = pn_scatter_into(b, PN_SCATTER_ADD, zeros, 1, indices, digits);
            total = plus_shifted(b, total, to_integer(b, sums, total->dtype), first);
        }
    }
    return total;
}

// From the top digit down, each digit decides among the numbers that are still level with the best.
static pn_value *greatest(pn_builder *b, scattering s) {
    pn_value *total = NULL, *base_lost = pn_constant(b, PN_BOOL, pn_integer(0));
    pn_value *update_lost = base_lost;
    int bits = bits_of(s.base), first = bits;
    do {
        first -= COMPARED_BITS;
        pn_value *own = pn_replace(b, digit(b, s.base, bits, first, COMPARED_BITS), base_lost, -1);
        pn_value *offered = digit(b, s.updates, bits, first, COMPARED_BITS);
        offered = pn_replace(b, offered, update_lost, -1);
        pn_value *best = pn_scatter_into(b, PN_SCATTER_MAX, own, 1, s.indices, offered);
        base_lost = pn_ne(b, own, best);
        update_lost = pn_ne(b, offered, pn_gather(b, best, 1, s.indices));
        total = plus_shifted(b, total, to_integer(b, best, s.base->dtype), first);
    } while (first > 0);
    return total;
}

// A product has no digits to take apart, so each position looks at every update.
static pn_value *multiplied(pn_builder *b, scattering s) {
    int64_t size = s.base->sizes[1];
    pn_value *indices = pn_unsqueeze(b, pn_clamp(b, s.indices, 0, (double)(size - 1)), 1);
    pn_value *is_elsewhere = pn_ne(b, indices, pn_coordinates(b, size, 2));
    pn_value *factors = pn_replace(b, pn_unsqueeze(b, s.updates, 1), is_elsewhere, 1);
    pn_value *product = pn_reduce(b, PN_FOLD_PRODUCT, factors, 1U << 2);
    return pn_mul(b, s.base, pn_reshape(b, product, 3, s.base->sizes));
}

static pn_value *combined(pn_builder *b, pn_scatter combine, scattering s) {
    if (b->status != PN_OK) return pn_placeholder();
    if (s.base->dtype == PN_BOOL) {
        pn_value *base = pn_convert(b, s.base, PN_F32), *updates = pn_convert(b, s.updates, PN_F32);
        return pn_convert(b, pn_scatter_into(b, combine, base, 1, s.indices, updates), PN_BOOL);
    }
    if (combine == PN_SCATTER_ADD) return added(b, s);
    if (combine == PN_SCATTER_MULTIPLY) return multiplied(b, s);
    if (combine == PN_SCATTER_MAX) return greatest(b, s);
    s.base = pn_not(b, s.base);
    s.updates = pn_not(b, s.updates);
    return b->status == PN_OK ? pn_not(b, greatest(b, s)) : pn_placeholder();
}

pn_value *pn_scatter_in_floats(pn_builder *b, const pn_value *scatter) {
    int axis = pn_axis_of(scatter);
    int64_t outer = pn_product(scatter->sizes, axis), size = scatter->sizes[axis];
    int64_t inner = scatter->count / outer / size, count = scatter->operands[1]->count;
    scattering s = {.update_bits = significant_bits(scatter->operands[2])};
    s.base = pn_reshape(b, pn_opaque(b, scatter->operands[0]), PN_SIZES(outer, size, inner));
    s.indices = pn_opaque(b, scatter->operands[1]);
    s.updates = pn_reshape(b, pn_opaque(b, scatter->operands[2]), PN_SIZES(outer, count, inner));
    pn_value *result = combined(b, (pn_scatter)scatter->variant, s);
    return pn_reshape(b, result, scatter->rank, scatter->sizes);
}
