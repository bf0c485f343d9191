#include "ops/call.h"

const pn_operator pn_math_operators[] = {{0}};
