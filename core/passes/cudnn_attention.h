// Attention for a GPU that has cuDNN's fused kernels. Values belong to the builder.
#ifndef PN_PASSES_CUDNN_ATTENTION_H
#define PN_PASSES_CUDNN_ATTENTION_H

#include "ir/build.h"

// Records each result of a PN_ATTENTION or a PN_ATTENTION_BACKWARD of halves. Any such node that
// it records is one that the kernels take.
void pn_attend_by_cudnn(pn_builder *b, const pn_value *node, pn_value **results);

#endif
