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

static bool stays_whole(const pn_builder *b, const pn_value *compound) {
    for (int i = 0; i < compound->operand_count; i++)
        if (compound->operands[i]->count == 0) return false;
    for (const pn_rewriter *r = b->settings.rewriter; r; r = r->next)
        if (r->expands && r->expands(r, compound)) return false;
    return true;
}

void pn_record_compound(pn_builder *b, int count, const pn_value *results, pn_value **values) {
    if (b->status != PN_OK || stays_whole(b, results))
        pn_record_results(b, count, results, values);
    else
        pn_expand_compound(b, results, values);
}
