#include "ops/call.h"

const pn_operator pn_scatter_operators[] = {{0}};
