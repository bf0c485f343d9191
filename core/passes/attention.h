// What passes record in place of a PN_ATTENTION or a PN_ATTENTION_BACKWARD that a rule was given.
// Values belong to the builder.
#ifndef PN_PASSES_ATTENTION_H
#define PN_PASSES_ATTENTION_H

#include "ir/compounds/attention.h"

// Each is opaque (see rewrite.h), and the mask has size 1 along the axes where it only repeats.
pn_attention_inputs pn_opaque_attention_inputs(pn_builder *b, const pn_value *node);

// The expansion. If the scores are many, it is a loop that holds only a block of them.
void pn_attend_in_blocks(pn_builder *b, const pn_value *node, pn_value **results);
// For halves, on a GPU that has cuDNN. Any attention that it records is one that the kernels take.
void pn_attend_by_cudnn(pn_builder *b, const pn_value *node, pn_value **results);

#endif
