#include "ops/call.h"

const pn_operator pn_batch_norm_operators[] = {
    {0},
};
