#include "ops/call.h"

const pn_operator pn_reduction_operators[] = {{0}};
