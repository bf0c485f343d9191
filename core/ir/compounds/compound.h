// Compounds: operations that are recorded whole, though each can be written with the primitives.
// Results belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_COMPOUND_H
#define PN_IR_COMPOUNDS_COMPOUND_H

#include "ir/build.h"

// Records the primitives that compute each result of a compound, in its shape and dtype. Whatever
// must be refused has been, when the compound was recorded.
typedef void pn_expansion(pn_builder *b, const pn_value *compound, pn_value **results);

pn_expansion pn_expand_compound;
// For pn_expand_compound to choose from.
pn_expansion pn_expand_attention, pn_expand_quantized_dot, pn_expand_int4_dot, pn_expand_float8_dot;
pn_expansion pn_expand_fourier, pn_expand_lu, pn_expand_cholesky, pn_expand_solve_triangle;

// Whether a compound that is recorded now, with a first operand of that dtype, will stay whole and
// reach a kernel of the target's.
bool pn_has_kernel(const pn_builder *b, pn_primitive compound, pn_dtype dtype);

// As pn_record_results. It records the expansion instead if an operand is empty, or if a rewriter
// must see the primitives.
void pn_record_compound(pn_builder *b, int count, const pn_value *results, pn_value **values);

#endif
