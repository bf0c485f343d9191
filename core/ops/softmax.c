#include "ops/call.h"

const pn_operator pn_softmax_operators[] = {{0}};
