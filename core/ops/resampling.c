#include "ops/call.h"

const pn_operator pn_resampling_operators[] = {
    {0},
};
