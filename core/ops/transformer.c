#include "ops/call.h"

const pn_operator pn_transformer_operators[] = {
    {0},
};
