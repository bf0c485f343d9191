#include "ops/call.h"

const pn_operator pn_linalg_operators[] = {
    {0},
};
