// Products with quantized weights. Results belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_QUANTIZED_H
#define PN_IR_COMPOUNDS_QUANTIZED_H

#include "ir/builder.h"

// PN_QUANTIZED_DOT. The scales have x's dtype.
pn_value *pn_quantized_dot(pn_builder *b, pn_value *x, pn_value *weights, pn_value *scales);
// PN_INT4_DOT.
pn_value *pn_int4_dot(pn_builder *b, pn_value *x, pn_value *codes, pn_value *ranges);

#endif
