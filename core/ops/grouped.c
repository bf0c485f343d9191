#include "ops/call.h"

const pn_operator pn_grouped_operators[] = {
    {0},
};
