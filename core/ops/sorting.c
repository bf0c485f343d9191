#include "ops/call.h"

const pn_operator pn_sorting_operators[] = {
    {0},
};
