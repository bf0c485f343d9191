// Loans: a tensor's elements in memory that the CPU can address, for code outside the device to
// work on, such as a collective. The host lends its own memory. Any other target lends a staged
// copy.
#ifndef PONTE_LOAN_H
#define PONTE_LOAN_H

#include "ponte/device.h"

PN_BEGIN_API

typedef struct pn_loan pn_loan;

typedef enum pn_loan_kind {
    PN_LOAN_TO_READ,   // later writes to the tensor do not reach the memory
    PN_LOAN_TO_FILL,   // new memory, of the tensor's size
    PN_LOAN_TO_UPDATE, // once it is written, the tensor's contents are undefined until a commit
} pn_loan_kind;

// Starts all pending work. Unless the loan is to fill, it then waits for the tensor and raises any
// fault that it carries. The elements are at `*data` in row-major order until the caller ends or
// releases `*loan`.
pn_status pn_lend(const pn_tensor *tensor, pn_loan_kind kind, pn_loan **loan, void **data);
// Gives a tensor what the memory holds when the loan ends, which the caller must see to. It does
// not wait: only work that uses the tensor's storage does. A loan is committed at most once.
pn_status pn_loan_commit(pn_loan *loan, const pn_tensor *to);

// These three never wait for the device.

// A `failure`, if it is not NULL, becomes a fault of the tensor, and the memory stays valid.
void pn_loan_end(pn_loan *loan, const char *failure);
// The user has heard of the failure that it ended with, so no synchronize need raise it.
void pn_loan_excuse(pn_loan *loan);
// Accepts NULL.
void pn_loan_release(pn_loan *loan);

PN_END_API
#endif
