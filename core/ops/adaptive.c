#include "ops/call.h"

const pn_operator pn_adaptive_operators[] = {
    {0},
};
