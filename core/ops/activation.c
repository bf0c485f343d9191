#include "ops/call.h"

const pn_operator pn_activation_operators[] = {{0}};
