// Exact int64 on a chip that has only 32 bits. A node whose operands and result are known to fit
// one word, as positions and counts do, is translated as any i32 is. So is one that only moves
// elements, since emit.c moves both words. The others are translated here.
#include "base/integer.h"
#include "base/status.h"
#include "stablehlo/translate.h"
#include "stablehlo/words.h"

static hlo_term translate_map(hlo_writer *w, const pn_value *node) {
    hlo_term operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = hlo_operand(w, node, node->operand_count > 1 ? i : 0);
        operands[i] = hlo_broadcast(w, operands[i], hlo_result_type(w, node), NULL);
    }
    return hlo_words_map(w, (pn_map_op)node->variant, operands[0], operands[1]);
}

static hlo_term translate_convert(hlo_writer *w, const pn_value *node) {
    hlo_term x = hlo_operand(w, node, 0);
    pn_dtype to = hlo_computed_dtype(w, node->dtype);
    if (pn_is_float(to)) return hlo_convert(w, hlo_words_to_float(w, x), to);
    if (to == PN_BOOL) return hlo_convert(w, hlo_words_saturated(w, x), to);
    if (pn_is_float(x.dtype)) {
        x = hlo_words_from_float(w, hlo_convert(w, x, PN_F32));
    } else if (x.dtype == PN_U32) {
        x = hlo_bitcast(w, x, PN_I32);
        x = hlo_join(x, hlo_with_integer(w, "and", x, 0));
    }
    return node->dtype == PN_I64 ? x : hlo_convert(w, hlo_low(x), to);
}

// No operation folds two words together, so this takes a step for each doubling of the length.
static hlo_term translate_fold(hlo_writer *w, const pn_value *node) {
    pn_fold fold = (pn_fold)node->variant;
    hlo_term x = hlo_operand(w, node, 0);
    hlo_term identity = hlo_words_constant(w, pn_fold_identity(fold, PN_I64).integer);
    int axis = pn_axis_of(node);
    if (node->primitive == PN_SCAN) {
        for (int64_t span = 1, length = x.sizes[axis]; span < length; span *= 2) {
            hlo_term earlier = hlo_slice(w, x, axis, 0, length - span, 1);
            x = hlo_words_map(w, pn_map_of_fold(fold), x,
                              hlo_pad(w, earlier, identity, axis, span, 0, 0));
        }
        return x;
    }
    int64_t outer = pn_product(x.sizes, axis), length = hlo_count(x) / node->count;
    x = hlo_reshape(w, x, 3, (int64_t[]){outer, length, node->count / outer});
    while (length > 1) {
        x = hlo_pad(w, x, identity, 1, 0, length % 2, 0);
        length = pn_divide_up(length, 2);
        hlo_term first = hlo_slice(w, x, 1, 0, length, 1);
        x = hlo_words_map(w, pn_map_of_fold(fold), first, hlo_slice(w, x, 1, length, length, 1));
    }
    return hlo_reshape(w, x, node->rank, node->sizes);
}

// Where an index repeats, two scatters might keep the words of different updates. So one scatter
// chooses the update, and the words are gathered.
static hlo_term translate_replacing_scatter(hlo_writer *w, const pn_value *node) {
    int axis = pn_axis_of(node);
    hlo_term base = hlo_operand(w, node, 0), indices = hlo_clamped_indices(w, node);
    hlo_term chosen = hlo_type(indices.dtype, 1, &base.sizes[axis]);
    chosen = hlo_broadcast(w, hlo_integer(w, chosen, -1), chosen, NULL);
    chosen = hlo_scatter(w, PN_SCATTER_REPLACE, chosen, 0, indices, hlo_iota(w, indices, 0));
    hlo_term is_kept = hlo_compare(w, "LT", chosen, hlo_integer(w, chosen, 0));
    is_kept = hlo_broadcast(w, is_kept, base, &(int64_t){axis});
    chosen = hlo_with_integer(w, "maximum", chosen, 0);
    return hlo_select(w, is_kept, base, hlo_gather(w, hlo_operand(w, node, 2), axis, chosen));
}

static hlo_term refuse(hlo_writer *w, const pn_value *node) {
    w->body.status = pn_fail(PN_FAILED, "%s needs 64-bit integers, which the target lacks",
                             node->origin ? node->origin : "an operation");
    return hlo_result_type(w, node);
}

static bool has_two_words(const hlo_writer *w, const pn_value *node) {
    return node->dtype == PN_I64 &&
           (w->scope.terms[node->index].high || !pn_fits_32_bits(w->scope.bounds[node->index]));
}

hlo_translation *hlo_int64_translation(const hlo_writer *w, const pn_value *node) {
    if (!w->scope.bounds) return NULL;
    bool is_wide = has_two_words(w, node);
    for (int i = 0; i < node->operand_count; i++)
        is_wide |= has_two_words(w, node->operands[i]);
    if (node->primitive == PN_CONVERT && pn_is_float(node->operands[0]->dtype))
        is_wide |= node->dtype == PN_U32; // it would go by way of an i32
    if (!is_wide) return NULL;
    switch (node->primitive) {
    case PN_MAP: return node->variant == PN_SELECT ? NULL : translate_map;
    case PN_CONVERT: return translate_convert;
    case PN_REDUCE:
    case PN_SCAN: return translate_fold;
    case PN_SCATTER:
        if (node->dtype != PN_I64) return NULL;
        return node->variant == PN_SCATTER_REPLACE ? translate_replacing_scatter : refuse;
    case PN_IOTA:
    case PN_SORT:
    case PN_WINDOW:
    case PN_DOT:
    case PN_CUSTOM: return refuse;
    default: return NULL;
    }
}
