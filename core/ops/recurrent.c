#include "ops/call.h"

const pn_operator pn_recurrent_operators[] = {{0}};
