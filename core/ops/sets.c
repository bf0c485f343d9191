#include "ops/call.h"

const pn_operator pn_sets_operators[] = {
    {0},
};
