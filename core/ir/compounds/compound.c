#include "ir/compounds/compound.h"

void pn_expand_compound(pn_builder *b, const pn_value *compound, pn_value **results) {
    static pn_expansion *const expansions[PN_PRIMITIVE_COUNT] = {
        [PN_ATTENTION] = pn_expand_attention,
        [PN_ATTENTION_BACKWARD] = pn_expand_attention,
        [PN_QUANTIZED_DOT] = pn_expand_quantized_dot,
        [PN_INT4_DOT] = pn_expand_int4_dot,
        [PN_FLOAT8_DOT] = pn_expand_float8_dot,
        [PN_FOURIER] = pn_expand_fourier,
        [PN_LU] = pn_expand_lu,
        [PN_CHOLESKY] = pn_expand_cholesky,
        [PN_SOLVE_TRIANGLE] = pn_expand_solve_triangle,
    };
    expansions[compound->primitive](b, compound, results);
}

static bool is_expanded_by_rewriter(const pn_builder *b, const pn_value *compound) {
    for (const pn_rewriter *r = b->settings.rewriter; r; r = r->next)
        if (r->expands && r->expands(r, compound)) return true;
    return false;
}

bool pn_has_kernel(const pn_builder *b, pn_primitive compound, pn_dtype dtype) {
    pn_value *operand = &(pn_value){.dtype = dtype};
    pn_value description = {.primitive = compound, .operands = &operand, .operand_count = 1};
    return b->settings.kernels && b->settings.kernels[compound] >> dtype & 1 &&
           !is_expanded_by_rewriter(b, &description);
}

static bool stays_whole(const pn_builder *b, const pn_value *compound) {
    for (int i = 0; i < compound->operand_count; i++)
        if (compound->operands[i]->count == 0) return false;
    return !is_expanded_by_rewriter(b, compound);
}

void pn_record_compound(pn_builder *b, int count, const pn_value *results, pn_value **values) {
    if (b->status != PN_OK || stays_whole(b, results))
        pn_record_results(b, count, results, values);
    else
        pn_expand_compound(b, results, values);
}
