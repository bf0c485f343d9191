#include "ops/call.h"

const pn_operator pn_scaling_operators[] = {
    {0},
};
