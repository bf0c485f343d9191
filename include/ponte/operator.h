// Running ATen operators on the device. Arguments are borrowed for the length of a call.
#ifndef PONTE_OPERATOR_H
#define PONTE_OPERATOR_H

#include "ponte/device.h"

PN_BEGIN_API

enum { PN_MAX_ARGS = 17 };

typedef enum pn_memory_format {
    PN_CONTIGUOUS,
    PN_PRESERVE,
    PN_CHANNELS_LAST,
    PN_CHANNELS_LAST_3D,
} pn_memory_format;

typedef enum pn_arg_kind {
    PN_ARG_NONE,
    PN_ARG_TENSOR,
    PN_ARG_NUMBER,
    PN_ARG_CPU_SCALAR, // a CPU tensor of rank 0: `number`, of type `scalar_dtype`
    PN_ARG_INTEGERS,   // of ints or of bools
    PN_ARG_LIST,
    PN_ARG_STRING,
    PN_ARG_DTYPE,
    PN_ARG_MEMORY_FORMAT,
} pn_arg_kind;

// How a tensor's elements differ from what its storage holds.
typedef enum pn_lazy { PN_CONJUGATED = 1 << 0, PN_NEGATED = 1 << 1 } pn_lazy;

typedef struct pn_arg {
    pn_arg_kind kind;
    pn_dtype scalar_dtype;
    int64_t count; // of `integers` or `items`
    union {
        double imaginary; // of a complex `number`
        unsigned lazy;    // of a tensor: its pn_lazy bits
    };
    union {
        pn_tensor tensor;
        pn_number number;
        const int64_t *integers;
        const struct pn_arg *items;
        const char *string;
        pn_dtype dtype;
        pn_memory_format memory_format;
    };
    // Of a tensor. Callers set it to NULL; the core uses it when one lowering calls another.
    struct pn_value *value;
} pn_arg;

// Each draw advances the counter by the number of Philox blocks that it used.
typedef struct pn_generator {
    uint64_t seed, counter;
} pn_generator;

typedef enum pn_result_kind {
    PN_RESULT_ABSENT, // an undefined tensor
    PN_RESULT_STORED, // in its destination
    PN_RESULT_NEW,    // the caller frees `address`
    PN_RESULT_NUMBER, // not a tensor
} pn_result_kind;

typedef struct pn_result {
    pn_result_kind kind;
    pn_number number;
    void *address;
    int64_t bytes;
    pn_dtype dtype;
    int rank;
    int64_t sizes[PN_MAX_RANK], strides[PN_MAX_RANK];
} pn_result;

typedef struct pn_invocation {
    const char *name;   // such as "aten::add_"; it must last as long as the process
    int device;         // of every tensor
    const pn_arg *args; // in schema order, without the out= ones
    int arg_count;
    // For an in-place or out= form, one tensor for each result. An out= tensor of another shape is
    // left alone, and its result is new.
    const pn_arg *destinations;
    bool is_out;
    // The operator runs once for each result, on that item of every PN_ARG_LIST.
    bool is_foreach;
    pn_dtype default_dtype;
    pn_generator *generator; // for operators that draw
    pn_emulation *emulation; // or NULL
    pn_result *results;
    int result_count;
} pn_invocation;

// Operators are static.
typedef struct pn_operator pn_operator;

// NULL past the last.
const pn_operator *pn_operator_at(int index);
// The overloads that it serves, separated by spaces: "add.Tensor add.Scalar". It also serves their
// in-place and out= forms, and if it is elementwise, their _foreach_ forms.
const char *pn_operator_overloads(const pn_operator *op);
bool pn_operator_is_elementwise(const pn_operator *op);

// Whether ponte::lstm_steps can be recorded there now. Nothing else computes it.
pn_status pn_has_lstm_kernel(int device, bool *has_kernel);

// Whether the lowerings were written for this signature, given as in core/ops/signatures.inc. They
// read their arguments by position, so an overload that has any other must not be served.
bool pn_is_known_signature(const char *signature);
// Where versions of PyTorch differ, lowerings follow this one, or else the newest. Call it before
// the first pn_invoke.
void pn_set_torch_version(int major, int minor);

// Records one call. On failure no result exists; after a refusal, no tensor or generator has
// changed.
pn_status pn_invoke(const pn_operator *op, const pn_invocation *invocation);

PN_END_API
#endif
