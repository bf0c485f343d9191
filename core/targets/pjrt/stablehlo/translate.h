// Each primitive in terms of StableHLO's operations. Terms own nothing.
#ifndef PN_STABLEHLO_TRANSLATE_H
#define PN_STABLEHLO_TRANSLATE_H

#include "targets/pjrt/stablehlo/emit.h"

typedef hlo_term hlo_translation(hlo_writer *w, const pn_node *node);

hlo_translation hlo_translate_map, hlo_translate_convert, hlo_translate_bitcast;
hlo_translation hlo_translate_read, hlo_translate_write, hlo_translate_random_bits;
hlo_translation hlo_translate_dot, hlo_translate_convolution;
hlo_translation hlo_translate_scan, hlo_translate_window, hlo_translate_sort;
hlo_translation hlo_translate_custom, hlo_translate_result;

// From program.c.

hlo_term hlo_operand(hlo_writer *w, const pn_node *node, int i);
hlo_term hlo_result_type(const hlo_writer *w, const pn_node *node);
// The number that a slot will hold when the program runs.
hlo_term hlo_argument(hlo_writer *w, pn_slot slot);
// The narrowest integer that can count the elements of x.
pn_dtype hlo_index_dtype(hlo_term x);

// From narrow.c.

bool hlo_is_narrowed(const hlo_writer *w, pn_dtype dtype);
pn_dtype hlo_computed_dtype(const hlo_writer *w, pn_dtype dtype);
hlo_term hlo_stored_type(const hlo_writer *w, const pn_node *node);
// Between a value of `dtype` as it is computed, and as it is stored.
hlo_term hlo_to_stored(hlo_writer *w, hlo_term x, pn_dtype dtype);
hlo_term hlo_from_stored(hlo_writer *w, hlo_term x, pn_dtype dtype);

#endif
