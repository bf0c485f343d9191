#include "ops/call.h"

const pn_operator pn_trilinear_operators[] = {
    {0},
};
