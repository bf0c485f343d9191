#include "ops/call.h"

const pn_operator pn_patches_operators[] = {
    {0},
};
