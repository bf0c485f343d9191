#include "ops/call.h"

const pn_operator pn_bins_operators[] = {
    {0},
};
