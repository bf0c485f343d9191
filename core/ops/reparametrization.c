#include "ops/call.h"

const pn_operator pn_reparametrization_operators[] = {
    {0},
};
