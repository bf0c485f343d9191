// StableHLO's operations as C functions, so that a primitive's translation reads like a formula.
// Operations are written in MLIR's generic form, which changes least between versions. A term is a
// name and a type, and owns nothing. Failure is sticky, in the writer's text.
#ifndef PN_STABLEHLO_EMIT_H
#define PN_STABLEHLO_EMIT_H

#include "base/dtype.h"
#include "ir/bounds.h"
#include "stablehlo/program.h"

enum { HLO_MAX_RANK = PN_MAX_RANK + 2 };

// What a term may turn out to be, once a compiler has removed the operations that only move it.
enum { HLO_FROM_CONSTANT = 1, HLO_FROM_SCATTER = 2, HLO_FROM_PRODUCT = 4 };

typedef struct hlo_term {
    int id; // from 1; 0 is a term not yet written
    // On a chip without int64, such a term is an i32, its low word, and this is the id of its high
    // word. Zero means that the low word holds it all.
    int high;
    pn_dtype dtype;
    int rank;
    unsigned origins;
    int64_t sizes[HLO_MAX_RANK];
} hlo_term;

// The graph or the region that is being written.
typedef struct hlo_scope {
    const pn_graph *graph;
    hlo_term *terms;                        // of each node
    bool is_fixed;                          // so its arguments are written as constants
    pn_bounds *bounds;                      // of each node, if an int64 may need two words; or NULL
    hlo_term unknown_zeros[PN_DTYPE_COUNT]; // each made at its first use
} hlo_scope;

typedef struct hlo_writer {
    hlo_scope scope;
    const pn_dialect *dialect;
    pn_stablehlo *module;
    pn_text body;
    pn_text aliases, functions; // of custom kernels
    int last_id;
    // Of the operation that is being written.
    const char *name;
    int operand_count;
    const hlo_term *operands;
    int64_t after_operands; // a position in `body`
} hlo_writer;

hlo_term hlo_type(pn_dtype dtype, int rank, const int64_t *sizes);
int64_t hlo_count(hlo_term x);
void hlo_put_type(pn_text *text, hlo_term x);
void hlo_put_types(pn_text *text, int count, const hlo_term *terms);

// Any operation is: begin, a region if it has one, attributes, end. Attributes are separated by
// the caller; `operands` must last until the end.
void hlo_begin(hlo_writer *w, const char *name, int count, const hlo_term *operands);
// A region that combines two numbers with the named operation, or with NULL takes the second.
void hlo_region(hlo_writer *w, const char *name, pn_dtype dtype);
void hlo_array(hlo_writer *w, const char *prefix, int count, const int64_t *items);
void hlo_padding(hlo_writer *w, const char *prefix, int count, const int64_t *low,
                 const int64_t *high);
hlo_term hlo_end(hlo_writer *w, hlo_term type);
// For an operation that only moves the elements of the operands in a range. If any of those has two
// words, it is written a second time, for the high ones.
hlo_term hlo_end_move(hlo_writer *w, hlo_term type, int first, int count);
// For an operation with several results. The end turns their types into terms.
void hlo_begin_several(hlo_writer *w, int result_count, const char *name, int count,
                       const hlo_term *operands);
void hlo_end_several(hlo_writer *w, int result_count, hlo_term *results);

hlo_term hlo_constant(hlo_writer *w, pn_dtype dtype, pn_number number);
hlo_term hlo_integer(hlo_writer *w, hlo_term like, int64_t integer);
hlo_term hlo_iota(hlo_writer *w, hlo_term type, int axis);

// The words of an int64. Arithmetic on terms sees only the low one; words.h has the rest.
hlo_term hlo_low(hlo_term x);
hlo_term hlo_high(hlo_writer *w, hlo_term x);
hlo_term hlo_join(hlo_term low, hlo_term high);

// These broadcast operands of rank 0.
hlo_term hlo_unary(hlo_writer *w, const char *name, hlo_term x);
hlo_term hlo_binary(hlo_writer *w, const char *name, hlo_term x, hlo_term y);
hlo_term hlo_with_integer(hlo_writer *w, const char *name, hlo_term x, int64_t integer);
hlo_term hlo_compare(hlo_writer *w, const char *direction, hlo_term x, hlo_term y);
hlo_term hlo_select(hlo_writer *w, hlo_term condition, hlo_term x, hlo_term y);

hlo_term hlo_convert(hlo_writer *w, hlo_term x, pn_dtype dtype);
// Between sizes, the last axis holds the parts of one larger element.
hlo_term hlo_bitcast(hlo_writer *w, hlo_term x, pn_dtype dtype);

hlo_term hlo_reshape(hlo_writer *w, hlo_term x, int rank, const int64_t *sizes);
hlo_term hlo_flatten(hlo_writer *w, hlo_term x);
// Axis i of x becomes axis axes[i] of a result with the shape of `like`.
hlo_term hlo_broadcast(hlo_writer *w, hlo_term x, hlo_term like, const int64_t *axes);
hlo_term hlo_transpose(hlo_writer *w, hlo_term x, const int64_t *order);
hlo_term hlo_slice(hlo_writer *w, hlo_term x, int axis, int64_t start, int64_t count, int64_t step);
hlo_term hlo_dynamic_slice(hlo_writer *w, hlo_term x, const hlo_term *starts, const int64_t *sizes);
hlo_term hlo_dynamic_update(hlo_writer *w, hlo_term x, hlo_term update, const hlo_term *starts);
hlo_term hlo_pad(hlo_writer *w, hlo_term x, hlo_term filler, int axis, int64_t low, int64_t high,
                 int64_t between);
hlo_term hlo_concatenate(hlo_writer *w, int count, const hlo_term *pieces, int axis);
// Joins terms of one shape along a new last axis.
hlo_term hlo_stack(hlo_writer *w, int count, hlo_term *pieces);

const char *hlo_fold_name(pn_fold fold);
hlo_term hlo_reduce(hlo_writer *w, pn_fold fold, hlo_term x, pn_axes axes);
// As PN_GATHER and PN_SCATTER, for indices that are in range. With two words, a scatter may only
// replace, and at indices that all differ.
hlo_term hlo_gather(hlo_writer *w, hlo_term x, int axis, hlo_term indices);
hlo_term hlo_scatter(hlo_writer *w, pn_scatter combine, hlo_term base, int axis, hlo_term indices,
                     hlo_term updates);

#endif
