// The functions of a mathematics library.
#include "ops/elementwise.h"

const pn_operator pn_math_operators[] = {
    PN_PRIMITIVE("sqrt", PN_SQRT, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("rsqrt", PN_RSQRT, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("exp", PN_EXP, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("expm1", PN_EXPM1, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("log", PN_LOG, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("log1p", PN_LOG1P, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("sin", PN_SIN, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("cos", PN_COS, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("tanh", PN_TANH, "x", PN_TO_FLOAT),
    PN_PRIMITIVE("erf", PN_ERF, "x", PN_TO_FLOAT),
    {0},
};
