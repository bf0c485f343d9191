// Exporting what is recorded between two calls as a StableHLO module, on any target. In between,
// nothing runs and nothing can be read, on any thread.
#ifndef PONTE_EXPORT_H
#define PONTE_EXPORT_H

#include "ponte/device.h"

PN_BEGIN_API

// The tensors, each the whole of its storage, become the module's first parameters.
pn_status pn_export_begin(int device, const pn_tensor *parameters, int count);
// Ends the export whether or not it succeeds. It fails if random numbers were drawn. Where a check
// fails, the module's float results are NaN, and its int32 and int64 results the least integer.
// The caller frees `*text`, with free().
pn_status pn_export_end(const pn_tensor *results, int count, char **text);
void pn_export_cancel(void);

PN_END_API
#endif
