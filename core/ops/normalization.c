#include "ops/call.h"

const pn_operator pn_normalization_operators[] = {{0}};
