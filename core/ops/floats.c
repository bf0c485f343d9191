#include "ops/call.h"

const pn_operator pn_floats_operators[] = {
    {0},
};
