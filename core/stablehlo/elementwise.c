// Maps and conversions, with the corner cases where StableHLO's differ from the IR's.
#include <float.h>

#include "stablehlo/translate.h"

// Comparisons are named by their direction.
static const char *const names[PN_MAP_OP_COUNT] = {
    [PN_NEG] = "negate",
    [PN_ABS] = "abs",
    [PN_NOT] = "not",
    [PN_FLOOR] = "floor",
    [PN_CEIL] = "ceil",
    [PN_ROUND] = "round_nearest_even",
    [PN_SQRT] = "sqrt",
    [PN_RSQRT] = "rsqrt",
    [PN_EXP] = "exponential",
    [PN_EXPM1] = "exponential_minus_one",
    [PN_LOG] = "log",
    [PN_LOG1P] = "log_plus_one",
    [PN_LOGISTIC] = "logistic",
    [PN_TANH] = "tanh",
    [PN_ERF] = "chlo.erf", // from StableHLO's companion dialect, which every XLA reads
    [PN_SIN] = "sine",
    [PN_COS] = "cosine",
    [PN_ADD] = "add",
    [PN_SUB] = "subtract",
    [PN_MUL] = "multiply",
    [PN_DIV] = "divide",
    [PN_REM] = "remainder",
    [PN_POW] = "power",
    [PN_ATAN2] = "atan2",
    [PN_MAX] = "maximum",
    [PN_MIN] = "minimum",
    [PN_AND] = "and",
    [PN_OR] = "or",
    [PN_XOR] = "xor",
    [PN_SHIFT_LEFT] = "shift_left",
    [PN_SHIFT_RIGHT] = "shift_right_arithmetic",
    [PN_EQ] = "EQ",
    [PN_NE] = "NE",
    [PN_LT] = "LT",
    [PN_LE] = "LE",
};

const char *hlo_map_name(pn_map_op op) { return names[op]; }

static hlo_term flushed(hlo_writer *w, hlo_term x) {
    hlo_term least = hlo_constant(w, x.dtype, pn_real(x.dtype == PN_F32 ? FLT_MIN : DBL_MIN));
    hlo_term is_subnormal = hlo_compare(w, "LT", hlo_unary(w, "abs", x), least);
    return hlo_select(w, is_subnormal, hlo_with_integer(w, "multiply", x, 0), x);
}

static hlo_term truncated(hlo_writer *w, hlo_term x) {
    hlo_term is_negative = hlo_compare(w, "LT", x, hlo_integer(w, x, 0));
    return hlo_select(w, is_negative, hlo_unary(w, "ceil", x), hlo_unary(w, "floor", x));
}

// Only the bits tell the sign of a zero or a NaN, and narrowing to f32 keeps it.
static hlo_term with_sign_of(hlo_writer *w, hlo_term x, hlo_term y) {
    hlo_term bits = hlo_bits_of(w, hlo_convert(w, y, PN_F32)), magnitude = hlo_unary(w, "abs", x);
    hlo_term is_negative = hlo_compare(w, "LT", bits, hlo_integer(w, bits, 0));
    return hlo_select(w, is_negative, hlo_unary(w, "negate", magnitude), magnitude);
}

static bool rounds(pn_map_op op, pn_dtype dtype) {
    return pn_is_float(dtype) && op >= PN_SQRT && op <= PN_ATAN2;
}

hlo_term hlo_translate_map(hlo_writer *w, const pn_value *node) {
    pn_map_op op = (pn_map_op)node->variant;
    hlo_term x = hlo_operand(w, node, 0), y = hlo_operand(w, node, node->operand_count > 1);
    if (op == PN_COPY) return x;
    if (op == PN_FLUSH_SUBNORMAL) return flushed(w, x);
    if (op == PN_TRUNC) return truncated(w, x);
    if (op == PN_COPY_SIGN) return with_sign_of(w, x, y);
    if (rounds(op, x.dtype))
        return hlo_rounding_map(w, op, node->operand_count, (hlo_term[]){x, y});
    if (op == PN_ABS && !pn_is_float(x.dtype)) return hlo_wrapping_abs(w, x);
    if (op == PN_MUL) return hlo_wrapping_product(w, x, y);
    if (node->operand_count == 1) return hlo_unary(w, names[op], x);
    if (op == PN_SELECT) return hlo_select(w, x, y, hlo_operand(w, node, 2));
    if (op == PN_LE) return hlo_at_most(w, x, y);
    if (pn_is_comparison(op)) return hlo_compare(w, names[op], x, y);
    hlo_term result = hlo_binary(w, names[op], x, y);
    if (op != PN_DIV && op != PN_REM) return result;
    hlo_term zero = hlo_integer(w, y, 0);
    return hlo_select(w, hlo_compare(w, "EQ", y, zero), zero, result);
}

hlo_term hlo_translate_convert(hlo_writer *w, const pn_value *node) {
    hlo_term x = hlo_operand(w, node, 0);
    pn_dtype to = hlo_computed_dtype(w, node->dtype);
    // XLA turns a product with a converted bool into a select, and 0 * NaN is then no longer NaN.
    if (x.dtype == PN_BOOL && pn_is_float(to)) {
        hlo_term one = hlo_constant(w, to, pn_integer(1));
        return hlo_select(w, x, one, hlo_integer(w, one, 0));
    }
    if (pn_is_half(x.dtype) || pn_is_half(to)) x = hlo_convert(w, x, PN_F32);
    // Converted directly, a number out of range would saturate instead of wrapping.
    if (pn_is_float(x.dtype) && pn_is_integer(to) && to != PN_U64)
        x = hlo_convert(w, x, hlo_computed_dtype(w, PN_I64));
    return hlo_convert(w, x, to);
}

// A bool has no bits in StableHLO, so it passes through a byte that is 0 or 1.
hlo_term hlo_translate_bitcast(hlo_writer *w, const pn_value *node) {
    pn_dtype from = node->operands[0]->dtype;
    hlo_term x = hlo_flatten(w, hlo_to_stored(w, hlo_operand(w, node, 0), from));
    hlo_term stored = hlo_stored_type(w, node);
    pn_dtype to = stored.dtype == PN_BOOL ? PN_U8 : stored.dtype;
    if (x.dtype == PN_BOOL) x = hlo_convert(w, x, PN_U8);
    if (x.dtype == PN_F64) x = hlo_bits_of(w, x);
    int64_t parts = pn_dtype_size(to) / pn_dtype_size(x.dtype);
    if (parts > 1) x = hlo_reshape(w, x, 2, (int64_t[]){x.sizes[0] / parts, parts});
    x = hlo_reshape(w, hlo_bitcast(w, x, to), stored.rank, stored.sizes);
    return hlo_from_stored(w, hlo_convert(w, x, stored.dtype), node->dtype);
}
