// Pieces of the gamma function, for x >= 0 in f32 or f64. Results belong to the builder.
#ifndef PN_OPS_SPECIAL_GAMMA_H
#define PN_OPS_SPECIAL_GAMMA_H

#include "ops/special/series.h"

// Where Stirling's series becomes good to the last bit.
enum { PN_STIRLING_START = 7 };

// lgamma(1 + x).
pn_value *pn_log_factorial(pn_builder *b, pn_value *x);
// What that exceeds log(sqrt(2 pi x) (x / e)^x) by, from PN_STIRLING_START on.
pn_value *pn_stirling_error(pn_builder *b, pn_value *x);
// log(x) - digamma(x).
pn_value *pn_digamma_shortfall(pn_builder *b, pn_value *x);

#endif
