#include "ops/call.h"

const pn_operator pn_optimizer_operators[] = {
    {0},
};
