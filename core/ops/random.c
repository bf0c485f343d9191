#include "ops/call.h"

const pn_operator pn_random_operators[] = {{0}};
