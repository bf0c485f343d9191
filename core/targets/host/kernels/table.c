#include "targets/host/kernels/table.h"

#include "base/integer.h"

enum { ALL = 0xff };

static int of_attention(const pn_launch *launch, pn_array *results) {
    results[1] = launch->operands[0];
    results[1].dtype = results[0].dtype;
    results[1].rank = 3;
    return 2;
}

static int of_attention_backward(const pn_launch *launch, pn_array *results) {
    for (int i = 1; i <= 2; i++) {
        const int64_t *sizes = launch->operands[i].sizes;
        results[i] =
            (pn_array){NULL, results[0].dtype, 4, {sizes[0], sizes[2], sizes[1], sizes[3]}};
    }
    return 3;
}

static int of_fourier(const pn_launch *launch, pn_array *results) { return 2; }

static void make_matrices(pn_array *result, const pn_array *a, int64_t rows, int64_t columns) {
    result->rank = a->rank;
    result->sizes[a->rank - 2] = rows;
    result->sizes[a->rank - 1] = columns;
}

static int64_t shorter_side(const pn_array *a) {
    return pn_least(a->sizes[a->rank - 2], a->sizes[a->rank - 1]);
}

static int of_lu(const pn_launch *launch, pn_array *results) {
    make_matrices(&results[1], launch->operands, shorter_side(launch->operands), 1);
    results[1].dtype = PN_I64;
    return 2;
}

static int of_qr(const pn_launch *launch, pn_array *results) {
    make_matrices(&results[1], launch->operands, shorter_side(launch->operands), 1);
    results[1].rank--;
    return 2;
}

static int of_svd(const pn_launch *launch, pn_array *results) {
    const pn_array *a = launch->operands;
    int64_t m = a->sizes[a->rank - 2], n = a->sizes[a->rank - 1];
    bool is_full = launch->variant == PN_ALL_VECTORS;
    make_matrices(&results[1], a, is_full ? m : shorter_side(a), m);
    make_matrices(&results[2], a, n, is_full ? n : shorter_side(a));
    return launch->variant == PN_NO_VECTORS ? 1 : 3;
}

static int of_eigh(const pn_launch *launch, pn_array *results) {
    results[1] = launch->operands[0];
    return launch->variant == PN_NO_VECTORS ? 1 : 2;
}

static int with_two_vectors(pn_array *results, int64_t length) {
    results[1] = results[2] = (pn_array){NULL, PN_F32, 1, {length}};
    return 3;
}

static int of_layer_norm(const pn_launch *launch, pn_array *results) {
    return with_two_vectors(results, results->sizes[0]);
}

static int of_layer_norm_backward(const pn_launch *launch, pn_array *results) {
    return with_two_vectors(results, results->sizes[1]);
}

static int of_lstm(const pn_launch *launch, pn_array *results) {
    results[1].sizes[2] *= 5;
    return 2;
}

static int of_lstm_backward(const pn_launch *launch, pn_array *results) {
    results[1] = results[2] = launch->operands[3];
    return 3;
}

const pn_kernel_entry pn_kernels[PN_PRIMITIVE_COUNT] = {
    [PN_CONCATENATE] = {pn_host_concatenate},
    [PN_SCAN] = {pn_host_scan, ALL},
    [PN_SORT] = {pn_host_sort, ALL},
    [PN_GATHER] = {pn_host_gather, 1 << 1},
    [PN_SCATTER] = {pn_host_scatter, ALL},
    [PN_WINDOW] = {pn_host_window, ALL},
    [PN_DOT] = {pn_host_dot},
    [PN_CONVOLUTION] = {pn_host_convolution, ALL},
    [PN_INT4_DOT] = {pn_host_int4_dot, ALL},
    [PN_ATTENTION] = {pn_host_attention, 0, of_attention},
    [PN_ATTENTION_BACKWARD] = {pn_host_attention_backward, 0, of_attention_backward},
    [PN_FOURIER] = {pn_host_fourier, 0, of_fourier},
    [PN_LU] = {pn_host_lu, 0, of_lu},
    [PN_CHOLESKY] = {pn_host_cholesky},
    [PN_SOLVE_TRIANGLE] = {pn_host_solve_triangle},
    [PN_EXCHANGE_ROWS] = {pn_host_exchange_rows},
    [PN_GROUPED_DOT] = {pn_host_grouped_dot, 1 << 2},
    [PN_LAYER_NORM] = {pn_host_layer_norm, ALL, of_layer_norm},
    [PN_LAYER_NORM_BACKWARD] = {pn_host_layer_norm_backward, ALL, of_layer_norm_backward},
    [PN_DISTANCES] = {pn_host_distances},
    [PN_GATHER_GRID] = {pn_host_gather_grid, ALL},
    [PN_FOURIER_COLUMNS] = {pn_host_fourier, 0, of_fourier},
    [PN_DEPTHWISE] = {pn_host_depthwise, ALL},
    [PN_BILINEAR] = {pn_host_bilinear, ALL & ~1},
    [PN_GCD] = {pn_host_gcd, ALL},
    [PN_TRUE_POSITIONS] = {pn_host_true_positions, ALL},
    [PN_SPARSE_DOT] = {pn_host_sparse_dot, ALL},
    [PN_QR] = {pn_host_qr, 0, of_qr},
    [PN_REFLECT] = {pn_host_reflect, 1 << 1},
    [PN_SVD] = {pn_host_svd, 0, of_svd},
    [PN_EIGH] = {pn_host_eigh, 0, of_eigh},
    [PN_LSTM] = {pn_host_lstm, ALL & ~(1 << 1), of_lstm},
    [PN_LSTM_BACKWARD] = {pn_host_lstm_backward, ALL & ~(1 << 1), of_lstm_backward},
};
