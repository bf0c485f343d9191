#include "ops/call.h"

const pn_operator pn_fourier_operators[] = {
    {0},
};
