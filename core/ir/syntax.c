#include "ir/syntax.h"

const char *const pn_map_names[PN_MAP_OP_COUNT] = {
#define PN_NAME(NAME, name, operands, dtypes) #name,
    PN_MAP_OPS(PN_NAME)
#undef PN_NAME
};

// clang-format off
#define FIELD(label, form, type, member) {label, PN_FIELD_##form, offsetof(type, member) / 8}
#define AXIS 1, {{"axis", PN_FIELD_INTEGER}}
#define FOLDS {"sum", "product", "max", "min"}
#define PRECISIONS {NULL, "high", "medium"}
#define WINDOW                                                                                     \
    FIELD("window", SPATIAL, pn_window, sizes), FIELD("strides", SPATIAL, pn_window, strides),     \
    FIELD("dilations", SPATIAL, pn_window, dilations), FIELD("padding", SPATIAL, pn_window, padding)
#define ATTENTION                                                                                  \
    PN_WORDS(pn_attention), {FIELD("scale", REAL, pn_attention, scale),                            \
    FIELD("causal", OPTION, pn_attention, causal), FIELD("precision", OPTION, pn_attention, precision), \
    FIELD("dropped", OPTION, pn_attention, dropped)}
// clang-format on

const pn_syntax pn_syntaxes[PN_PRIMITIVE_COUNT] = {
    [PN_INPUT] = {"input"},
    [PN_CONSTANT] = {"constant", {NULL}, 1},
    [PN_SCALAR] = {"scalar"},
    [PN_IOTA] = {"iota"},
    [PN_RANDOM_BITS] = {"random_bits"},
    [PN_CONVERT] = {"convert"},
    [PN_BITCAST] = {"bitcast"},
    [PN_READ] = {"read", {NULL, "wrapping", "moving"}, 0, {{"strides", PN_FIELD_LIST}}},
    [PN_WRITE] = {"write", {NULL, "wrapping", "moving"}, 0, {{"strides", PN_FIELD_LIST}}},
    [PN_CONCATENATE] = {"concatenate", {NULL}, AXIS},
    [PN_REDUCE] = {"reduce",
                   FOLDS,
                   PN_WORDS(pn_axes),
                   {FIELD("axis", INTEGER, pn_axes, first),
                    FIELD("count", INTEGER, pn_axes, count)}},
    [PN_SCAN] = {"scan", FOLDS, AXIS},
    [PN_SORT] = {"sort", {"ascending", "descending"}},
    [PN_GATHER] = {"gather", {NULL}, AXIS},
    [PN_SCATTER] = {"scatter", {"add", "multiply", "max", "min", "replace"}, AXIS},
    [PN_WINDOW] = {"window", {"sum", "max", "argmax"}, PN_WORDS(pn_window), {WINDOW}},
    [PN_DOT] = {"dot", PRECISIONS},
    [PN_CONVOLUTION] = {"convolution",
                        {"output", "input", "weight"},
                        PN_WORDS(pn_convolution),
                        {WINDOW, FIELD("groups", INTEGER, pn_convolution, groups),
                         FIELD("precision", OPTION, pn_convolution, precision)}},
    [PN_LOOP] = {"loop", {NULL}, 0, {{"next", PN_FIELD_LIST}}},
    [PN_CUSTOM] = {"custom"},
    [PN_RESULT] = {"result"},
    [PN_CHECK] = {"check",
                  {NULL, "repeated"},
                  PN_WORDS(pn_check),
                  {FIELD("status", INTEGER, pn_check, status),
                   FIELD("before", STRING, pn_check, before),
                   FIELD("after", STRING, pn_check, after),
                   FIELD("sized", OPTION, pn_check, has_size),
                   FIELD("size", OPTION, pn_check, size)}},
    [PN_COLLECTIVE] = {"collective",
                       {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast",
                        "send"},
                       PN_WORDS(pn_collective),
                       {FIELD("fold", OPTION, pn_collective, fold),
                        FIELD("source", OPTION, pn_collective, source),
                        FIELD("destination", OPTION, pn_collective, destination),
                        FIELD("tag", OPTION, pn_collective, tag),
                        FIELD("joined", OPTION, pn_collective, is_joined)}},
    [PN_ATTENTION] = {"attention", {NULL}, ATTENTION},
    [PN_ATTENTION_BACKWARD] = {"attention_backward", {NULL}, ATTENTION},
    [PN_QUANTIZED_DOT] = {"quantized_dot", PRECISIONS},
    [PN_INT4_DOT] = {"int4_dot", PRECISIONS},
    [PN_FLOAT8_DOT] = {"float8_dot", {NULL}, 0, {{"e5m2", PN_FIELD_LIST}}},
    [PN_FOURIER] = {"fourier", {"forward", "inverse"}},
    [PN_LU] = {"lu"},
    [PN_CHOLESKY] = {"cholesky"},
    [PN_SOLVE_TRIANGLE] = {"solve_triangle", {"lower", "upper"}, 1, {{"unit", PN_FIELD_OPTION}}},
    [PN_EXCHANGE_ROWS] = {"exchange_rows", {NULL, "undoing"}},
    [PN_GROUPED_DOT] = {"grouped_dot", {"rows", "depth"}},
    [PN_LAYER_NORM] = {"layer_norm"},
    [PN_LAYER_NORM_BACKWARD] = {"layer_norm_backward"},
    [PN_DISTANCES] = {"distances", {"squared", "absolute"}},
    [PN_GATHER_GRID] = {"gather_grid"},
    [PN_FOURIER_COLUMNS] = {"fourier_columns", {"forward", "inverse"}},
    [PN_DEPTHWISE] = {"depthwise", {NULL}, PN_WORDS(pn_window), {WINDOW}},
    [PN_BILINEAR] = {"bilinear"},
    [PN_GCD] = {"gcd"},
    [PN_TRUE_POSITIONS] = {"true_positions"},
    [PN_SPARSE_DOT] = {"sparse_dot"},
    [PN_QR] = {"qr"},
    [PN_REFLECT] = {"reflect", {"form", "apply", "apply_transposed"}},
    [PN_SVD] = {"svd", {"values", "reduced", "full"}},
    [PN_EIGH] = {"eigh", {"values", "vectors"}, 1, {{"upper", PN_FIELD_OPTION}}},
    [PN_LSTM] = {"lstm", {NULL, "reversed"}},
    [PN_LSTM_BACKWARD] = {"lstm_backward", {NULL, "reversed"}},
};
