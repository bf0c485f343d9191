// Eight-bit floats, held as PN_U8 values: their formats, their values and their products. Results
// belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_FLOAT8_H
#define PN_IR_COMPOUNDS_FLOAT8_H

#include "ir/build.h"

// A sign, an exponent and a fraction. A code is a byte without its sign.
typedef struct pn_float8_format {
    int fraction_bits, bias;
    int largest;       // the code of the largest finite number
    int overflow;      // the code for anything larger
    bool has_one_zero; // and in place of the negative one, its only NaN
} pn_float8_format;

enum { PN_F8_SIGN = 0x80, PN_F32_FRACTION_BITS = 23, PN_F32_BIAS = 127 };

// The formats are static.
const pn_float8_format *pn_float8_format_of(pn_dtype dtype);
// Gives f32, which holds every float8 exactly.
pn_value *pn_float8_decode(pn_builder *b, pn_value *bytes, pn_dtype dtype);
// x[m, k] times the transpose of y[n, k], in f32. Neither format is e8m0.
pn_value *pn_float8_dot(pn_builder *b, pn_value *x, pn_dtype of_x, pn_value *y, pn_dtype of_y);
// Of an operand of a PN_FLOAT8_DOT.
pn_dtype pn_float8_dot_format(const pn_value *dot, int operand);

#endif
