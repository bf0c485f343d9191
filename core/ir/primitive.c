// Facts about the primitives.
#include "ir/primitive.h"

#include <math.h>

#include "base/dtype.h"

pn_number pn_fold_identity(pn_fold fold, pn_dtype dtype) {
    if (fold == PN_FOLD_SUM || fold == PN_FOLD_PRODUCT) return pn_integer(fold == PN_FOLD_PRODUCT);
    bool is_max = fold == PN_FOLD_MAX;
    if (pn_is_float(dtype)) return pn_real(is_max ? -INFINITY : INFINITY);
    if (dtype == PN_BOOL) return pn_integer(!is_max);
    if (dtype == PN_I32) return pn_integer(is_max ? INT32_MIN : INT32_MAX);
    return pn_integer(is_max ? INT64_MIN : INT64_MAX);
}
