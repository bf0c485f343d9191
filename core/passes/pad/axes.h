// What each primitive asks of the axes of its operands and results, in the manner of einsum.
#ifndef PN_PASSES_PAD_AXES_H
#define PN_PASSES_PAD_AXES_H

#include "ir/graph.h"

// Where an axis may have padding.
typedef enum pn_axis_form { PN_ANYWHERE, PN_AT_THE_END, PN_NOWHERE } pn_axis_form;

enum { PN_NO_LABEL = -1 };

// Axes of one node that have the same label are padded alike.
typedef struct pn_axis_rule {
    int label;
    pn_axis_form form;
} pn_axis_rule;

// An operand's place is its number, and this is the place of a result.
static inline int pn_result_place(int number) { return -1 - number; }

// `node` is not a PN_RESULT.
pn_axis_rule pn_axis_rule_of(const pn_value *node, int place, int axis);

#endif
