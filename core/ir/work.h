// How much arithmetic a value asks for. Nothing here owns memory.
#ifndef PN_IR_WORK_H
#define PN_IR_WORK_H

#include "ir/value.h"

// Two for each multiply-add of a product, masked or not, in a value of `count` elements. Zero for
// any other primitive.
double pn_product_flops(const pn_value *description, int64_t count);

#endif
