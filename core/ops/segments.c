#include "ops/call.h"

const pn_operator pn_segments_operators[] = {
    {0},
};
