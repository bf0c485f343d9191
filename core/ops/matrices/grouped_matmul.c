// The grouped matrix product of a mixture of experts. Offsets divide the rows of a matrix into
// groups, each with a product of its own. Unless the target has a kernel for that, every group is
// padded to whole blocks of one height, and the blocks are multiplied as a batch. However the rows
// divide, there is a bound on the number of blocks, so no shape depends on the offsets: they are
// never read, and new ones compile nothing. The padding at most doubles the arithmetic.
#include "base/strides.h"
#include "ir/compounds/compound.h"
#include "ir/formulas.h"
#include "ops/indexing/indices.h"

enum {
    // Fetching a block's matrix costs about as much as multiplying this many rows by it.
    ROWS_PER_FETCH = 64,
    // A matrix for every block is too much to hold at once, so large batches go in turns.
    ELEMENTS_PER_TURN = 1 << 23,
    MOST_TURNS = 16,
    ALIGNMENT = 16, // bytes, of the strides that PyTorch takes and gives
};

// The rows of all the blocks are numbered as slots.
typedef struct blocking {
    int64_t blocks, height;
    pn_value *ends;   // [groups]: the row after a group's last
    pn_value *shifts; // [groups]: a row's slot less its own number
    pn_value *groups; // [blocks]: whose each block is
    pn_value *rows;   // [blocks, height]: what each slot holds; for padding, a row past its group
} blocking;

static pn_value *starts_of(pn_builder *b, pn_value *ends) {
    pn_value *pieces[] = {pn_zeros(b, PN_I64, PN_SIZES(1)),
                          pn_slice(b, ends, 0, 0, ends->count - 1)};
    return pn_concatenate(b, 2, pieces, 0);
}

static pn_value *ends_of(pn_builder *b, pn_value *offsets) {
    static const pn_check in_order = {PN_FAILED, "_grouped_mm: offset ",
                                      " is negative, or less than the one before it"};
    pn_value *ends = pn_convert(b, offsets, PN_I64);
    return pn_checked(b, ends, pn_ge(b, ends, starts_of(b, ends)), &in_order);
}

static pn_value *by_kernel(pn_builder *b, pn_grouping grouping, pn_value *x, pn_value *y,
                           pn_value *offsets, int rank, const int64_t *sizes) {
    pn_value *product = pn_record(
        b, &(pn_value){PN_GROUPED_DOT, (int)grouping, pn_math_dtype(x->dtype), rank, .sizes = sizes,
                       .operands = (pn_value *[]){x, y, ends_of(b, offsets)}, .operand_count = 3});
    return pn_convert(b, product, x->dtype);
}

// There is at least one row and one group.
static blocking blocking_of(pn_builder *b, pn_value *offsets, int64_t rows) {
    int64_t groups = offsets->count, average = pn_divide_up(rows, groups);
    // This height balances the padding against the fetches.
    blocking k = {.height = pn_least(average, (int64_t)sqrt((double)average * ROWS_PER_FETCH))};
    k.blocks = (rows + pn_least(groups, rows) * (k.height - 1)) / k.height;

    pn_value *height = pn_position(b, k.height);
    k.ends = pn_min(b, ends_of(b, offsets), pn_position(b, rows));
    pn_value *starts = starts_of(b, k.ends), *lengths = pn_sub(b, k.ends, starts);
    pn_value *taken = pn_div(b, pn_add(b, lengths, pn_position(b, k.height - 1)), height);
    pn_value *block_ends = pn_scan(b, PN_FOLD_SUM, taken, 0);
    k.shifts = pn_sub(b, pn_mul(b, pn_sub(b, block_ends, taken), height), starts);
    k.groups = pn_min(b, pn_count_passed(b, block_ends, k.blocks), pn_position(b, groups - 1));
    pn_value *slots = pn_reshape(b, pn_iota(b, k.blocks * k.height), PN_SIZES(k.blocks, k.height));
    k.rows = pn_sub(b, slots, pn_unsqueeze(b, pn_gather(b, k.shifts, 0, k.groups), 1));
    return k;
}

static int64_t blocks_per_turn(const blocking *k, int64_t matrix_elements) {
    int64_t fitting = ELEMENTS_PER_TURN / matrix_elements;
    int64_t fewest = pn_divide_up(k->blocks, MOST_TURNS);
    return fitting > fewest ? fitting : fewest;
}

// x[rows, k] times matrices[groups, k, n]. Rows past the last group give zeros.
static pn_value *by_rows(pn_builder *b, pn_value *x, pn_value *matrices, pn_value *offsets) {
    int64_t rows = x->sizes[0], columns = matrices->sizes[2];
    if (x->count == 0 || matrices->count == 0)
        return pn_zeros(b, x->dtype, PN_SIZES(rows, columns));
    if (pn_has_kernel(b, PN_GROUPED_DOT, x->dtype))
        return by_kernel(b, PN_GROUP_ROWS, x, matrices, offsets, PN_SIZES(rows, columns));
    blocking k = blocking_of(b, offsets, rows);
    pn_value *turns[MOST_TURNS];
    int count = 0;
    int64_t most = blocks_per_turn(&k, matrices->sizes[1] * columns);
    for (int64_t first = 0; first < k.blocks; first += most) {
        int64_t size = pn_least(most, k.blocks - first);
        pn_value *blocks = pn_gather(b, x, 0, pn_slice(b, k.rows, 0, first, size));
        pn_value *theirs = pn_gather(b, matrices, 0, pn_slice(b, k.groups, 0, first, size));
        turns[count++] = pn_convert(b, pn_dot(b, blocks, theirs), x->dtype);
    }
    pn_value *padded =
        pn_reshape(b, pn_concatenate(b, count, turns, 0), PN_SIZES(k.blocks * k.height, columns));
    pn_value *groups = pn_count_passed(b, k.ends, rows);
    pn_value *slots = pn_add(b, pn_iota(b, rows), pn_gather(b, k.shifts, 0, groups));
    pn_value *is_spare = pn_unsqueeze(b, pn_eq(b, groups, pn_position(b, offsets->count)), 1);
    return pn_replace(b, pn_gather(b, padded, 0, slots), is_spare, 0);
}

// For each group, its rows of x[rows, m], transposed, times its rows of y[rows, n].
static pn_value *by_depth(pn_builder *b, pn_value *x, pn_value *y, pn_value *offsets) {
    int64_t sizes[] = {offsets->count, x->sizes[1], y->sizes[1]};
    if (x->count == 0 || y->count == 0 || offsets->count == 0)
        return pn_zeros(b, x->dtype, 3, sizes);
    if (pn_has_kernel(b, PN_GROUPED_DOT, x->dtype))
        return by_kernel(b, PN_GROUP_DEPTH, pn_transpose(b, x, 0, 1), y, offsets, 3, sizes);
    blocking k = blocking_of(b, offsets, x->sizes[0]);
    pn_value *ends = pn_unsqueeze(b, pn_gather(b, k.ends, 0, k.groups), 1);
    pn_value *is_padding = pn_unsqueeze(b, pn_ge(b, k.rows, ends), 2);
    pn_value *sums = pn_zeros(b, pn_math_dtype(x->dtype), 3, sizes);
    int64_t most = blocks_per_turn(&k, sizes[1] * sizes[2]);
    for (int64_t first = 0; first < k.blocks; first += most) {
        int64_t size = pn_least(most, k.blocks - first);
        pn_value *rows = pn_slice(b, k.rows, 0, first, size);
        pn_value *hidden = pn_slice(b, is_padding, 0, first, size);
        // Both are cleared, or another group's infinity would make NaN here.
        pn_value *left = pn_replace(b, pn_gather(b, x, 0, rows), hidden, 0);
        pn_value *right = pn_replace(b, pn_gather(b, y, 0, rows), hidden, 0);
        pn_value *products = pn_dot(b, pn_transpose(b, left, 1, 2), right);
        pn_value *groups = pn_slice(b, k.groups, 0, first, size);
        sums = pn_scatter_into(b, PN_SCATTER_ADD, sums, 0, groups, products);
    }
    return pn_convert(b, sums, x->dtype);
}

// PyTorch takes only matrices whose rows, or else whose columns, are dense and aligned.
static pn_value *matrices_at(pn_call *c, int i) {
    pn_value *x = pn_tensor_at(c, i);
    if ((x->rank != 2 && x->rank != 3) || !(x->dtype == PN_F32 || pn_is_half(x->dtype)))
        return pn_refuse(c->b, "an operand has the wrong rank or dtype");
    const int64_t *sizes = x->sizes + x->rank - 2;
    const int64_t *strides = c->args[i].tensor.strides + x->rank - 2;
    int inner = strides[0] == 1 && strides[1] >= sizes[0] && strides[1] > 0 ? 0 : 1;
    int64_t pitch = strides[1 - inner];
    if (strides[inner] != 1 || pitch < sizes[inner] || pitch == 0 ||
        pitch % (ALIGNMENT / pn_dtype_size(x->dtype)) != 0)
        return pn_refuse(c->b, "an operand's strides are not aligned");
    return x;
}

static pn_value *product_of(pn_builder *b, pn_value *x, pn_value *y, pn_value *offsets) {
    if (!offsets) return pn_convert(b, pn_dot(b, x, y), x->dtype);
    if (y->rank == 3) return by_rows(b, x, y, offsets);
    if (x->rank == 2) return by_depth(b, pn_transpose(b, x, 0, 1), y, offsets);
    pn_value *columns = pn_transpose(b, y, 0, 1);
    return pn_transpose(b, by_rows(b, columns, pn_transpose(b, x, 1, 2), offsets), 0, 1);
}

// (self, mat2, offs, bias, out_dtype)
static void grouped_mm(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *x = matrices_at(c, 0), *y = matrices_at(c, 1), *offsets = pn_optional_tensor_at(c, 2);
    bool fits = b->status == PN_OK && y->dtype == x->dtype && !pn_is_given(c, 3) &&
                pn_dtype_at(c, 4, x->dtype) == x->dtype &&
                x->sizes[x->rank - 1] == y->sizes[y->rank - 2] &&
                (offsets != NULL) == (x->rank == 2 || y->rank == 2) &&
                (!offsets || (offsets->rank == 1 && offsets->dtype == PN_I32));
    int64_t groups = !fits ? 0 : offsets ? offsets->count : x->sizes[0];
    if (!fits || (x->rank == 3 && x->sizes[0] != groups) ||
        (y->rank == 3 && y->sizes[0] != groups)) {
        pn_return(c, pn_refuse(b, "the operands and the offsets do not match"));
        return;
    }
    pn_value *product = product_of(b, x, y, offsets);
    pn_return(c, product);
    if (b->status != PN_OK) return;
    int64_t padded[PN_MAX_RANK] = {product->sizes[0], product->sizes[1]};
    int last = product->rank - 1;
    padded[last] = pn_round_up(product->sizes[last], ALIGNMENT / pn_dtype_size(x->dtype));
    pn_row_major_strides(product->rank, padded, c->results[0].strides);
}

const pn_operator pn_grouped_matmul_operators[] = {
    {"_grouped_mm", grouped_mm},
    {0},
};
