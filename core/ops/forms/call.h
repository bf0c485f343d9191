// What a lowering sees: its arguments, and somewhere to put its results.
//
// A lowering is a function from values to values. It never knows the target, nor whether its result
// goes to a new tensor, in place or to `out=`. It owns nothing: values belong to the builder. It
// need not explain bad arguments either, only refuse them (pn_refuse), since a refused call is
// run on the CPU, which raises PyTorch's own exception. The builder refuses most by itself.
// After a refusal the lowering may run on, with placeholders for values.
#ifndef PN_OPS_FORMS_CALL_H
#define PN_OPS_FORMS_CALL_H

#include "ir/build.h"
#include "ops/forms/layout.h"

enum { PN_MAX_OUTCOMES = 9, PN_MAX_ANSWERS = 4 };

typedef struct pn_call pn_call;
typedef void pn_lowering(pn_call *call);
// The mathematics of an elementwise operator; see elementwise.h.
typedef pn_value *pn_formula(pn_builder *b, pn_value *const *x, const pn_arg *args);

struct pn_operator {
    const char *overloads;
    pn_lowering *lower;
    unsigned flags; // for `lower` to interpret, where one function serves several operators
    pn_formula *formula;
    const char *roles;
};

// A family of operators is an array that ends with {0}, and is listed in registry.c.

typedef struct pn_outcome {
    pn_value *value; // NULL for an undefined tensor, or a number
    pn_dtype dtype;  // the value's, or a composed one that the value stores (see composed.h)
    bool is_number, is_stored;
    pn_number number;
    int64_t strides[PN_MAX_RANK];
} pn_outcome;

// What a lowering has asked of pn_read_now. The caller of the lowering releases `question`.
typedef struct pn_reads {
    int answer_count, asked;
    int64_t answers[PN_MAX_ANSWERS];
    pn_value *question;
} pn_reads;

struct pn_call {
    pn_builder *b;
    const pn_operator *op;
    pn_arg args[PN_MAX_ARGS];     // in schema order; PN_ARG_NONE past the last
    const pn_tensor *destination; // of the first result, for an in-place or out= form; else NULL
    pn_dtype default_dtype;
    pn_generator *generator;
    pn_value *(*load)(pn_call *call, const pn_tensor *tensor);
    void (*store)(pn_call *call, const pn_tensor *tensor, pn_value *value);
    void *context; // for those two
    pn_reads *reads;

    int result_count;
    pn_outcome results[PN_MAX_OUTCOMES];
};

void pn_call_begin(pn_call *call, pn_builder *b, const pn_operator *op);

// Arguments. Each function refuses an argument of another kind.

static inline bool pn_is_given(const pn_call *c, int i) { return c->args[i].kind != PN_ARG_NONE; }

pn_value *pn_value_of(pn_call *c, const pn_arg *tensor);
pn_value *pn_tensor_at(pn_call *c, int i);
// NULL for None.
pn_value *pn_optional_tensor_at(pn_call *c, int i);
// A tensor or a number, converted to `dtype`.
pn_value *pn_operand_at(pn_call *c, int i, pn_dtype dtype);
// The same, but refusing a number that `dtype` cannot hold, as PyTorch does with fill values.
pn_value *pn_filler_at(pn_call *c, int i, pn_dtype dtype);

// A tensor argument whose elements are `value`, for handing on to another lowering. `layout` has
// the value's shape. It is never loaded: it only tells the strides, and what the argument aliases.
pn_arg pn_arg_with_value(const pn_tensor *layout, pn_value *value);

// `absent` stands in for None.
int64_t pn_integer_at(pn_call *c, int i, int64_t absent);
double pn_real_at(pn_call *c, int i, double absent);
pn_dtype pn_dtype_at(pn_call *c, int i, pn_dtype absent);
static inline bool pn_flag_at(pn_call *c, int i) { return pn_integer_at(c, i, 0) != 0; }
// Whether an argument is the given number, or the given string.
bool pn_is_number(const pn_arg *arg, double number);
bool pn_is_string(const pn_arg *arg, const char *string);
// Fills `count` integers from a list of that length, or of length 1.
void pn_integers_at(pn_call *c, int i, int count, int64_t *integers);

// Wraps a negative `dim`. As in PyTorch, rank 0 counts as rank 1. Gives 0 after refusing.
int pn_wrap_axis(pn_builder *b, int64_t dim, int rank);
int pn_axis_at(pn_call *c, int i, int rank);
// One bit for each of a `dim` or a list of them; every axis for None or an empty list.
unsigned pn_axes_at(pn_call *c, int i, int rank);

// For a shape that depends on data: the number in `x`, an integer of one element. The first time,
// this fails the builder and gives 0. The lowering is then run again from its start, once the
// number has been computed, so no flush and no wait ever falls in the middle of one.
int64_t pn_read_now(pn_call *c, pn_value *x);

// Results, in schema order. The layout matters only for a new tensor.

void pn_return(pn_call *c, pn_value *value);
void pn_return_in_order(pn_call *c, pn_value *value, const int *order);
void pn_return_in_format(pn_call *c, pn_value *value, pn_memory_format format);
// Laid out as empty_like(tensor, memory_format=format) would be; `value` has the tensor's shape.
void pn_return_like(pn_call *c, pn_value *value, const pn_arg *tensor, pn_memory_format format);
static inline void pn_return_undefined(pn_call *c) { pn_return(c, NULL); }
// For a result that is a Python number, which pn_read_now can supply.
void pn_return_number(pn_call *c, pn_number number);

// Writes to an argument, or to an item of one, as batch norm does to its running statistics. Later
// loads see it, and a refusal undoes it. An operator that returns nothing does all its work so.
void pn_update(pn_call *c, const pn_arg *tensor, pn_value *value);
// For a first argument that is the destination too, and that pn_update has already changed.
void pn_return_updated(pn_call *c);

#endif
