#include "ops/call.h"

const pn_operator pn_distance_operators[] = {
    {0},
};
