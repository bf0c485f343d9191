#include "ops/call.h"

const pn_operator pn_shape_operators[] = {{0}};
