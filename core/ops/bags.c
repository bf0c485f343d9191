#include "ops/call.h"

const pn_operator pn_bags_operators[] = {
    {0},
};
