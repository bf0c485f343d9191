#include "ops/call.h"

const pn_operator pn_polynomials_operators[] = {
    {0},
};
