// Each primitive in terms of StableHLO's operations. Terms own nothing.
#ifndef PN_STABLEHLO_TRANSLATE_H
#define PN_STABLEHLO_TRANSLATE_H

#include "stablehlo/emit.h"

typedef hlo_term hlo_translation(hlo_writer *w, const pn_value *node);

hlo_translation hlo_translate_map, hlo_translate_convert, hlo_translate_bitcast;
hlo_translation hlo_translate_read, hlo_translate_write, hlo_translate_random_bits;
hlo_translation hlo_translate_dot, hlo_translate_float8_dot, hlo_translate_convolution;
hlo_translation hlo_translate_scan, hlo_translate_window, hlo_translate_sort;
hlo_translation hlo_translate_custom, hlo_translate_loop, hlo_translate_collective;
hlo_translation hlo_translate_fourier, hlo_translate_cholesky, hlo_translate_solve_triangle;
hlo_translation hlo_translate_attention, hlo_translate_attention_backward;

// From views.c: where a PN_READ or a PN_WRITE looks in its base, with the shape of `view`.
hlo_term hlo_read_view(hlo_writer *w, const pn_value *node, const pn_value *view);

// From program.c.

hlo_translation hlo_translate_gather;
// Gives any node but an input its term.
void hlo_write_node(hlo_writer *w, const pn_value *node);
// For a translation to call with each result of its node but the first.
void hlo_give_result(hlo_writer *w, const pn_value *node, int number, hlo_term result);
// Starts on a graph or a region. The caller frees the bounds of the scope that it leaves.
void hlo_enter(hlo_writer *w, const pn_graph *graph, hlo_term *terms, bool is_fixed);
hlo_term hlo_operand(hlo_writer *w, const pn_value *node, int i);
hlo_term hlo_result_type(const hlo_writer *w, const pn_value *node);
// Whether the argument of a node is written into the program.
bool hlo_is_known(const hlo_writer *w, int node);
int64_t hlo_known_digit(const hlo_writer *w, pn_slot slot);
// The number that a slot will hold when the program runs.
hlo_term hlo_argument(hlo_writer *w, pn_slot slot);
// Those of a gather or a scatter.
hlo_term hlo_clamped_indices(hlo_writer *w, const pn_value *node);
// The narrowest integer that can count the elements of x.
pn_dtype hlo_index_dtype(hlo_term x);

// From elementwise.c.

const char *hlo_map_name(pn_map_op op);

// From arithmetic.c.

// The same floats, such that a sum cannot be merged with the operation that gave them.
hlo_term hlo_summand(hlo_writer *w, hlo_term x);
// A map of floats that rounds its result.
hlo_term hlo_rounding_map(hlo_writer *w, pn_map_op op, int count, const hlo_term *operands);
hlo_term hlo_at_most(hlo_writer *w, hlo_term x, hlo_term y);
// Of integers.
hlo_term hlo_wrapping_abs(hlo_writer *w, hlo_term x);
hlo_term hlo_wrapping_product(hlo_writer *w, hlo_term x, hlo_term y);

// From products.c.

// Ends the attributes of the dot or convolution that computes `node`, or a part of it.
hlo_term hlo_end_product(hlo_writer *w, const pn_value *node, hlo_term type, int64_t precision);

// From scans.c.

// A running sum or product of floats, in the order that PN_SCAN promises.
hlo_term hlo_ordered_scan(hlo_writer *w, pn_fold fold, hlo_term x, int axis);

// From loop.c.

// Each function writes operations on the state. A turn replaces its terms with the next ones.
typedef struct hlo_loop {
    hlo_term (*goes_on)(hlo_writer *w, const void *context, const hlo_term *state);
    void (*take_turn)(hlo_writer *w, const void *context, hlo_term *state);
    const void *context;
} hlo_loop;

// Replaces the first state with the last.
void hlo_while(hlo_writer *w, const hlo_loop *loop, int count, hlo_term *state);

// From float_bits.c.

// The bits of an f32 or an f64, as a signed integer.
hlo_term hlo_bits_of(hlo_writer *w, hlo_term x);

// From int64.c.

// NULL if the node's usual translation will do.
hlo_translation *hlo_int64_translation(const hlo_writer *w, const pn_value *node);

// From narrow.c.

bool hlo_is_narrowed(const hlo_writer *w, pn_dtype dtype);
bool hlo_keeps_both_words(const hlo_writer *w, pn_dtype dtype);
pn_dtype hlo_computed_dtype(const hlo_writer *w, pn_dtype dtype);
hlo_term hlo_stored_type(const hlo_writer *w, const pn_value *node);
// Between a value of `dtype` as it is computed, and as it is stored.
hlo_term hlo_to_stored(hlo_writer *w, hlo_term x, pn_dtype dtype);
hlo_term hlo_from_stored(hlo_writer *w, hlo_term x, pn_dtype dtype);

#endif
