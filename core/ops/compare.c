#include "ops/call.h"

const pn_operator pn_compare_operators[] = {{0}};
