// Sorting. Floats become integers in the wanted order first, so that NaN, the two zeros and
// subnormals do not depend on how a chip compares.
#include "stablehlo/translate.h"

#include <inttypes.h>
#include <math.h>

static hlo_term ordered_integers(hlo_writer *w, hlo_term x) {
    if (!pn_is_float(x.dtype)) return x;
    int64_t infinity = pn_number_encode(pn_real(INFINITY), x.dtype);
    int64_t largest = x.dtype == PN_F32 ? INT32_MAX : INT64_MAX;
    hlo_term bits = hlo_bits_of(w, x);
    hlo_term magnitude = hlo_with_integer(w, "and", bits, largest);
    hlo_term is_negative = hlo_compare(w, "LT", bits, hlo_integer(w, bits, 0));
    hlo_term key = hlo_select(w, is_negative, hlo_unary(w, "negate", magnitude), magnitude);
    hlo_term is_nan = hlo_compare(w, "GT", magnitude, hlo_integer(w, bits, infinity));
    return hlo_select(w, is_nan, hlo_integer(w, bits, pn_number_encode(pn_real(NAN), x.dtype)),
                      key);
}

// The region's arguments are two keys, and then their two positions.
static void put_comparator(hlo_writer *w, const char *direction, const hlo_term *operands) {
    hlo_term key = hlo_type(operands[0].dtype, 0, NULL);
    pn_put(&w->body, " ({\n  ^bb0(");
    for (int i = 0; i < 4; i++) {
        pn_put(&w->body, "%s%%%c: ", i ? ", " : "", "abij"[i]);
        hlo_put_type(&w->body, hlo_type(operands[i / 2].dtype, 0, NULL));
    }
    pn_put(&w->body, "):\n    %%c = stablehlo.compare %s, %%a, %%b, SIGNED : (", direction);
    hlo_put_types(&w->body, 2, (hlo_term[]){key, key});
    pn_put(&w->body, ") -> tensor<i1>\n    stablehlo.return %%c : tensor<i1>\n  })");
}

static hlo_term sorted_positions(hlo_writer *w, hlo_term keys, pn_direction direction) {
    int axis = keys.rank - 1;
    hlo_term positions = hlo_iota(w, hlo_type(hlo_index_dtype(keys), keys.rank, keys.sizes), axis);
    hlo_term operands[] = {keys, positions};
    hlo_begin_several(w, 2, "sort", 2, operands);
    put_comparator(w, direction == PN_DESCENDING ? "GT" : "LT", operands);
    pn_put(&w->body, " {dimension = %d : i64, is_stable = true}", axis);
    hlo_term sorted[] = {keys, positions};
    hlo_end_several(w, 2, sorted);
    return sorted[1];
}

// XLA's top_k is quick only for f32, which it compares by sign and magnitude, NaN included. It
// takes the earlier of equals.
static hlo_term first_positions(hlo_writer *w, hlo_term keys, pn_direction direction,
                                const int64_t *sizes) {
    if (direction == PN_ASCENDING) keys = hlo_unary(w, "negate", keys);
    hlo_term sign = hlo_with_integer(w, "and", keys, INT32_MIN);
    hlo_term floats = hlo_bitcast(w, hlo_binary(w, "or", sign, hlo_unary(w, "abs", keys)), PN_F32);
    hlo_term top[] = {hlo_type(PN_F32, keys.rank, sizes), hlo_type(PN_I32, keys.rank, sizes)};
    hlo_begin_several(w, 2, "chlo.top_k", 1, &floats);
    pn_put(&w->body, " {k = %" PRId64 " : i64}", sizes[keys.rank - 1]);
    hlo_end_several(w, 2, top);
    return top[1];
}

hlo_term hlo_translate_sort(hlo_writer *w, const pn_value *node) {
    int axis = node->rank - 1;
    pn_direction direction = (pn_direction)node->variant;
    hlo_term x = hlo_operand(w, node, 0), keys = ordered_integers(w, x), positions;
    bool has_top_k =
        x.dtype == PN_F32 && hlo_index_dtype(x) == PN_I32 && !w->dialect->top_k_skips_nan;
    if (has_top_k && node->sizes[axis] < x.sizes[axis])
        positions = first_positions(w, keys, direction, node->sizes);
    else
        positions =
            hlo_slice(w, sorted_positions(w, keys, direction), axis, 0, node->sizes[axis], 1);
    return hlo_convert(w, positions, hlo_computed_dtype(w, PN_I64));
}
