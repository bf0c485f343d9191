// The LAPACK that the program has loaded, and a way to run it over a batch of matrices. The tables
// are static. Every argument of a routine is a pointer, and its matrices lie by columns.
#ifndef PN_HOST_KERNELS_LAPACK_H
#define PN_HOST_KERNELS_LAPACK_H

#include "targets/host/kernels/kernels.h"

// NOLINTBEGIN(readability-named-parameter)
typedef const char *pn_letter;
typedef const int *pn_size;
typedef struct pn_lapack {
    void (*getrf)(pn_size, pn_size, void *, pn_size, int *, int *);
    void (*potrf)(pn_letter, pn_size, void *, pn_size, int *);
    void (*trsm)(pn_letter, pn_letter, pn_letter, pn_letter, pn_size, pn_size, const void *, void *,
                 pn_size, void *, pn_size);
    void (*geqrf)(pn_size, pn_size, void *, pn_size, void *, void *, pn_size, int *);
    void (*orgqr)(pn_size, pn_size, pn_size, void *, pn_size, void *, void *, pn_size, int *);
    void (*ormqr)(pn_letter, pn_letter, pn_size, pn_size, pn_size, void *, pn_size, void *, void *,
                  pn_size, void *, pn_size, int *);
    void (*gesdd)(pn_letter, pn_size, pn_size, void *, pn_size, void *, void *, pn_size, void *,
                  pn_size, void *, pn_size, int *, int *);
    void (*syevd)(pn_letter, pn_letter, pn_size, void *, pn_size, void *, void *, pn_size, int *,
                  pn_size, int *);
} pn_lapack;
// NOLINTEND(readability-named-parameter)

// `find` gives the address of a symbol, or NULL. False if it lacks a routine, or is NULL itself.
bool pn_lapack_open(void *(*find)(const char *name));

// One matrix of a batch, and the memory of the task that works on it.
typedef struct pn_matrix_job {
    const pn_launch *launch;
    const pn_lapack *lapack; // for the dtype of the first result
    int64_t index;
    int batch_rank;
    int rows, columns; // of the first operand
    void *copy;        // has room for that operand
    void *work;
    int *integers;
    // Both -1 for a query, in which the routine is only called to leave the lengths that it wants
    // in the first elements. It is then given no matrix.
    int work_length, integer_length;
} pn_matrix_job;

// Returns false if the routine failed on this matrix.
typedef bool pn_matrix_routine(pn_matrix_job *job);

// The batch is that of the first result, which has so many axes of its own. `failure` is the
// message for a routine that fails. Unless `asks`, the routine gets no query and no work, and an
// integer for each row.
pn_status pn_for_each_matrix(const pn_launch *launch, int own_axes, bool asks,
                             pn_matrix_routine *routine, const char *failure);

// Where the job's part of an array starts. It has so many axes of its own, and its others
// broadcast.
void *pn_part_of(const pn_matrix_job *job, const pn_array *x, int own_axes);
// Copies the job's matrix of `x` to dense rows, or to dense columns. In a query they do nothing.
void pn_load_rows(const pn_matrix_job *job, void *to, const pn_array *x);
void pn_load_columns_of(const pn_matrix_job *job, void *to, const pn_array *x);

#endif
