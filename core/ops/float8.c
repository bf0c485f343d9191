#include "ops/call.h"

const pn_operator pn_float8_operators[] = {
    {0},
};
