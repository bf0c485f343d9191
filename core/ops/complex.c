#include "ops/call.h"

const pn_operator pn_complex_operators[] = {
    {0},
};
