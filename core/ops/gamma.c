#include "ops/call.h"

const pn_operator pn_gamma_operators[] = {
    {0},
};
