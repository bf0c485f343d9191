#include "passes/pad/axes.h"

#include <ctype.h>

// The label of an axis that is contracted, or that holds indices.
enum { EXTRA = PN_MAX_RANK };

static pn_axis_rule labelled(int label) { return (pn_axis_rule){label, PN_ANYWHERE}; }

// One character for each axis. A letter is a label, whose axis has padding only at its end if the
// letter is a capital. '*' is such an axis with no label, and '.' has no padding.
static pn_axis_rule spelt(const char *axes, int axis) {
    char letter = axes[axis];
    if (letter == '.' || letter == '*')
        return (pn_axis_rule){PN_NO_LABEL, letter == '.' ? PN_NOWHERE : PN_AT_THE_END};
    return (pn_axis_rule){letter, isupper((unsigned char)letter) ? PN_AT_THE_END : PN_ANYWHERE};
}

static const char *convolution_axes(const pn_value *node, int place) {
    bool is_weight = node->variant == PN_CONVOLVE_WEIGHT ? place < 0 : place == 1;
    return is_weight ? "....." : "n.***";
}

static const char *attention_axes(const pn_value *node, int place) {
    bool is_forward = node->primitive == PN_ATTENTION;
    if (place == 1 || place == 2) return "b.K.";
    if (place >= (is_forward ? 3 : 6)) return "b.QK"; // the mask, or the seeds with one axis fewer
    if (place >= 0) return "b.Q.";
    if (place == pn_result_place(0)) return "bQ..";
    return is_forward ? "b.Q" : "bK..";
}

static pn_axis_rule of_dot(const pn_value *node, int place, int axis) {
    return labelled(place >= 0 && axis == node->rank - 1 - place ? EXTRA : axis);
}

static pn_axis_rule of_reduction(const pn_value *node, int place, int axis) {
    const pn_axes *folded = node->attributes;
    return labelled(place < 0 && axis >= folded->first ? axis + (int)folded->count : axis);
}

static pn_axis_rule of_sort(const pn_value *node, int axis) {
    if (axis < node->rank - 1) return labelled(axis);
    bool gives_all = node->count == node->operands[0]->count;
    return (pn_axis_rule){gives_all ? axis : PN_NO_LABEL, PN_AT_THE_END};
}

static pn_axis_rule of_indexing(const pn_value *node, int place, int axis) {
    bool is_of_slices = node->primitive == PN_GATHER ? place < 0 : place == 2;
    return labelled(place == 1 || (is_of_slices && axis == pn_axis_of(node)) ? EXTRA : axis);
}

pn_axis_rule pn_axis_rule_of(const pn_value *node, int place, int axis) {
    switch (node->primitive) {
    case PN_INPUT:
    case PN_IOTA:
    case PN_RANDOM_BITS:
    case PN_BITCAST:
    case PN_READ: return labelled(PN_NO_LABEL);
    case PN_MAP:
    case PN_CONVERT:
    case PN_SCAN:
    case PN_CHECK: return labelled(axis);
    case PN_WRITE: return labelled(place == 1 ? PN_NO_LABEL : axis);
    case PN_CONCATENATE: return labelled(axis == pn_axis_of(node) ? PN_NO_LABEL : axis);
    case PN_REDUCE: return of_reduction(node, place, axis);
    case PN_SORT: return of_sort(node, axis);
    case PN_GATHER:
    case PN_SCATTER: return of_indexing(node, place, axis);
    case PN_DOT: return of_dot(node, place, axis);
    case PN_WINDOW: return spelt("n***", axis);
    case PN_CONVOLUTION: return spelt(convolution_axes(node, place), axis);
    case PN_ATTENTION:
    case PN_ATTENTION_BACKWARD: return spelt(attention_axes(node, place), axis);
    case PN_QUANTIZED_DOT:
    case PN_INT4_DOT:
    case PN_FLOAT8_DOT: return spelt(place <= 0 ? "m." : "...", axis);
    case PN_FOURIER: return spelt("m.", axis);
    default: return spelt(".", 0);
    }
}
