#include "ops/call.h"

const pn_operator pn_loss_operators[] = {{0}};
