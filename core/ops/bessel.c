#include "ops/call.h"

const pn_operator pn_bessel_operators[] = {
    {0},
};
