#include "ops/call.h"

const pn_operator pn_matmul_operators[] = {{0}};
