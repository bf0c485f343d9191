// Computing as a chip's own PyTorch backend does. Chips and their rules are static data.
#ifndef PONTE_EMULATION_H
#define PONTE_EMULATION_H

#include "ponte/types.h"

PN_BEGIN_API

// X(NAME, name): what a rule does to an operator.
#define PN_EFFECTS(X)                                                                              \
    /* For the caller to act on. */                                                                \
    X(RAISES, raises)                                                                              \
    X(FALLS_BACK, falls_back) /* to the CPU, where no other rule applies */                        \
    X(COMPILES_EACH_SHAPE, compiles_each_shape)                                                    \
    X(COPIES_GRAPH_INPUTS, copies_graph_inputs)                                                    \
    X(COPIES_STRIDED_INPUTS, copies_strided_inputs)                                                \
    /* On its operands and results. */                                                             \
    X(NARROWS_INTEGERS, narrows_integers) /* int64 keeps its low 32 bits */                        \
    X(NARROWS_FLOATS, narrows_floats)     /* float64 is rounded to float32, and summed as it */    \
    X(PAIRS_FLOATS, pairs_floats)         /* float64 is the sum of two float32s */                 \
    /* On the primitives that it records. */                                                       \
    X(SPLITS_PRODUCTS, splits_products) /* into bfloat16 pieces, as many as the precision asks */  \
    X(FLUSHES_SUBNORMALS, flushes_subnormals)                                                      \
    X(SUMS_INTEGERS_AS_FLOATS, sums_integers_as_floats) /* in products and scatters */             \
    X(DROPS_NAN, drops_nan)                             /* in maxima and minima */                 \
    X(SKIPS_CHECKS, skips_checks)

typedef enum pn_effect {
#define PN_ENUMERATE(NAME, name) PN_##NAME,
    PN_EFFECTS(PN_ENUMERATE)
#undef PN_ENUMERATE
        PN_EFFECT_COUNT
} pn_effect;

// The vendor states a rule; or it follows from the vendor's code, its tests or its compiler.
typedef enum pn_evidence { PN_DOCUMENTED, PN_INFERRED } pn_evidence;

typedef enum pn_rule_scope { PN_EVERYWHERE, PN_EAGER_ONLY, PN_COMPILED_ONLY } pn_rule_scope;

typedef struct pn_chip_rule {
    const char *name, *statement, *source;
    pn_evidence evidence;
    pn_effect effect;
    pn_rule_scope scope;
    unsigned dtypes; // unless zero, an argument must have one of these, which are a bit each
    // Functional names, separated by spaces. With no `operators` it is for all but the `exempt`.
    const char *operators, *exempt;
} pn_chip_rule;

// What a vendor publishes of one model of its chip, for as much of it as is one PyTorch device.
typedef struct pn_chip_model {
    const char *name;
    double memory_gibibytes, bfloat16_teraflops; // of dense products
    double memory_gigabytes, link_gigabytes;     // each second: read or written, and sent
    const char *source;
} pn_chip_model;

typedef struct pn_chip {
    const char *name;     // as in PONTE_EMULATE, which takes only a chip that has rules
    const char *software; // the backend, and the version that the rules are for
    pn_precision default_precision;
    const pn_chip_rule *rules;   // ends with {0}
    const pn_chip_model *models; // ends with {0}
    const char *caveat;          // what the backend does that no rule covers, or NULL
} pn_chip;

// NULL past the last.
const pn_chip *pn_chip_at(int index);

// What a chip does to one call of an operator.
typedef struct pn_emulation {
    const pn_chip *chip;
    const pn_chip_rule *rules[PN_EFFECT_COUNT]; // NULL for an effect that it does not have
    // If set, pn_invoke waits for the operator, and says how far each effect changed its numbers:
    // zero for not at all; for float64, the largest relative change; for integers and indices, the
    // largest magnitude that suffered, or one; for NaN, one. Products and subnormals are not
    // judged.
    bool is_judged;
    double changes[PN_EFFECT_COUNT];
    // It then also says whether Ponte's own target for that chip would run the call, or why not.
    bool suits_target;
    char target_refusal[96];
} pn_emulation;

// `name` is such as "aten::add_", and `dtypes` has a bit for each of its arguments'.
pn_emulation pn_emulation_of(const pn_chip *chip, const char *name, unsigned dtypes,
                             bool is_compiled);

// While this is on, a large tensor has a shape but no memory. It reads as zeros, as does whatever
// is computed from it, and no check is made. The devices must have started.
void pn_set_shapes_only(bool is_on);

// The floating-point operations of all the products that were ever recorded.
double pn_matmul_flops(void);

PN_END_API
#endif
