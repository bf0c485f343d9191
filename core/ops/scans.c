#include "ops/call.h"

const pn_operator pn_scans_operators[] = {
    {0},
};
