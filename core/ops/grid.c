#include "ops/call.h"

const pn_operator pn_grid_operators[] = {
    {0},
};
