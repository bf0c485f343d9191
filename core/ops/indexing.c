#include "ops/call.h"

const pn_operator pn_indexing_operators[] = {{0}};
