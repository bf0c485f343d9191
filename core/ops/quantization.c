#include "ops/call.h"

const pn_operator pn_quantization_operators[] = {
    {0},
};
