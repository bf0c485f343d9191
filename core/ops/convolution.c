#include "ops/call.h"

const pn_operator pn_convolution_operators[] = {{0}};
