#include "ops/call.h"

const pn_operator pn_pooling_operators[] = {{0}};
