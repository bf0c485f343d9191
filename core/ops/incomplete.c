#include "ops/call.h"

const pn_operator pn_incomplete_operators[] = {
    {0},
};
