#include "ops/call.h"

const pn_operator pn_sampling_operators[] = {
    {0},
};
