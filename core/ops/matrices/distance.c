// The p-norm distances between every two points, and their gradients. Both are a sum over the
// differences, [batch, rows, columns, coordinates], which a target fuses into the sum. In case it
// does not, the rows of a very large problem are taken a block at a time.
#include "ir/compounds/compound.h"
#include "ir/formulas.h"
#include "ops/indexing/indices.h"

typedef struct pairs {
    pn_builder *b;
    double p;
    pn_value *rows, *columns;   // [batch, points, coordinates]
    pn_value *grad, *distances; // [batch, rows, columns], for the gradient
    bool skips_nan;             // as the largest difference of cdist does, but not that of pdist
} pairs;

static pn_value *power_of(const pairs *s, pn_value *x, double exponent) {
    return pn_pow(s->b, x, pn_scalar(s->b, x->dtype, pn_real(exponent)));
}

static pn_value *norms_of(const pairs *s, pn_value *differences) {
    pn_builder *b = s->b;
    pn_value *x = pn_abs(b, differences);
    if (s->p == INFINITY && s->skips_nan) x = pn_replace(b, x, pn_is_nan(b, x), 0);
    if (s->p == INFINITY && x->count > 0) return pn_reduce(b, PN_FOLD_MAX, x, 8);
    if (s->p == 0) x = pn_min(b, pn_ceil(b, x), pn_literal(b, x, 1));
    if (s->p == 0 || s->p == 1 || s->p == INFINITY) return pn_reduce(b, PN_FOLD_SUM, x, 8);
    if (s->p == 2) return pn_sqrt(b, pn_reduce(b, PN_FOLD_SUM, pn_square(b, x), 8));
    return power_of(s, pn_reduce(b, PN_FOLD_SUM, power_of(s, x, s->p), 8), 1 / s->p);
}

// A coordinate in which two points agree has no slope, even for a norm with a corner there.
static pn_value *slopes_of(const pairs *s, pn_value *differences, pn_value *grad,
                           pn_value *distances) {
    pn_builder *b = s->b;
    if (s->p == 2) {
        pn_value *weights =
            pn_replace(b, pn_div(b, grad, distances), pn_equals(b, distances, 0), 0);
        return pn_reduce(b, PN_FOLD_SUM, pn_mul(b, weights, differences), 4);
    }
    pn_value *x = pn_abs(b, differences), *slopes = grad;
    if (s->p == 0)
        slopes = pn_literal(b, x, 0);
    else if (s->p == INFINITY)
        slopes = pn_replace(b, grad, pn_ne(b, x, distances), 0);
    else if (s->p != 1) {
        slopes = pn_div(b, grad, power_of(s, distances, s->p - 1));
        slopes = pn_mul(b, pn_replace(b, slopes, pn_equals(b, distances, 0), 0),
                        power_of(s, x, s->p - 1));
    }
    slopes = pn_select(b, pn_is_below(b, differences, 0), pn_neg(b, slopes), slopes);
    return pn_reduce(b, PN_FOLD_SUM, pn_replace(b, slopes, pn_equals(b, x, 0), 0), 4);
}

static pn_value *block_of(pn_builder *b, pn_value *x, int64_t first, int64_t count, int new_axis) {
    return pn_unsqueeze(b, pn_slice(b, x, 1, first, count), new_axis);
}

static pn_value *by_kernel(const pairs *s) {
    int64_t sizes[] = {s->rows->sizes[0], s->rows->sizes[1], s->columns->sizes[1]};
    pn_value *sums = pn_record(
        s->b, &(pn_value){PN_DISTANCES, s->p == 1, s->rows->dtype, 3, .sizes = sizes,
                          .operands = (pn_value *[]){s->rows, s->columns}, .operand_count = 2});
    return pn_unsqueeze(s->b, s->p == 1 ? sums : pn_sqrt(s->b, sums), 3);
}

// The distances, or given their gradient, that of the rows; with one axis of size 1.
static pn_value *over_pairs(const pairs *s) {
    enum { BLOCK_ELEMENTS = 1 << 26, MOST_BLOCKS = 256 };
    pn_builder *b = s->b;
    if (!s->grad && (s->p == 1 || s->p == 2) && s->rows->count > 0 &&
        pn_has_kernel(b, PN_DISTANCES, s->rows->dtype))
        return by_kernel(s);
    int64_t rows = s->rows->sizes[1], first = 0;
    int64_t per_block = BLOCK_ELEMENTS / pn_greatest(s->columns->count, 1);
    per_block = pn_greatest(per_block, rows / MOST_BLOCKS + 1);
    pn_value *blocks[MOST_BLOCKS];
    int block_count = 0;
    do {
        int64_t count = pn_least(per_block, rows - first);
        pn_value *differences = block_of(b, s->rows, first, count, 2);
        differences = pn_sub(b, differences, pn_unsqueeze(b, s->columns, 1));
        blocks[block_count++] =
            s->grad ? slopes_of(s, differences, block_of(b, s->grad, first, count, 3),
                                block_of(b, s->distances, first, count, 3))
                    : norms_of(s, differences);
        first += count;
    } while (first < rows);
    return pn_concatenate(b, block_count, blocks, 1);
}

// With one batch axis. `sizes` holds the `rank` batch axes that x broadcasts to, and room for two.
static pn_value *batched(pn_builder *b, pn_value *x, int rank, int64_t *sizes) {
    sizes[rank] = x->sizes[x->rank - 2];
    sizes[rank + 1] = x->sizes[x->rank - 1];
    x = pn_broadcast(b, x, rank + 2, sizes);
    if (b->status != PN_OK) return x;
    return pn_reshape(b, x, PN_SIZES(pn_product(sizes, rank), sizes[rank], sizes[rank + 1]));
}

// Gives the distances' shape too.
static pairs pairs_of(pn_builder *b, pn_value *x, pn_value *y, double p, int *rank,
                      int64_t *sizes) {
    pairs s = {b, p, pn_placeholder(), pn_placeholder()};
    int batch_rank = 0;
    if (x->rank < 2 || y->rank < 2 || x->sizes[x->rank - 1] != y->sizes[y->rank - 1] ||
        (x->dtype != PN_F32 && x->dtype != PN_F64) || y->dtype != x->dtype || !(p >= 0) ||
        !pn_broadcast_shapes(&batch_rank, sizes, x->rank - 2, x->sizes) ||
        !pn_broadcast_shapes(&batch_rank, sizes, y->rank - 2, y->sizes)) {
        pn_refuse(b, "there are no distances between these points");
    } else {
        s.columns = batched(b, y, batch_rank, sizes);
        s.rows = batched(b, x, batch_rank, sizes);
        sizes[batch_rank + 1] = s.columns->sizes[1];
    }
    *rank = batch_rank + 2;
    return s;
}

// (x1, x2, p, compute_mode)
static void cdist(pn_call *c) {
    int rank;
    int64_t sizes[PN_MAX_RANK] = {0}, mode = pn_integer_at(c, 3, 0);
    pn_value *x = pn_tensor_at(c, 0), *y = pn_tensor_at(c, 1);
    pairs s = pairs_of(c->b, x, y, pn_real_at(c, 2, 2), &rank, sizes);
    s.skips_nan = true;
    if (mode < 0 || mode > 2) pn_refuse(c->b, "there is no such mode");
    pn_return(c, pn_reshape(c->b, over_pairs(&s), rank, sizes));
}

// (grad, x1, x2, p, distances). The result has the whole batch, which autograd sums down to x1's.
static void cdist_backward(pn_call *c) {
    pn_builder *b = c->b;
    int rank;
    int64_t sizes[PN_MAX_RANK] = {0};
    pn_value *grad = pn_tensor_at(c, 0), *x = pn_tensor_at(c, 1), *y = pn_tensor_at(c, 2);
    pn_value *distances = pn_tensor_at(c, 4);
    pairs s = pairs_of(b, x, y, pn_real_at(c, 3, 2), &rank, sizes);
    if (!pn_has_shape(grad, rank, sizes) || !pn_same_shape(distances, grad) ||
        grad->dtype != x->dtype || distances->dtype != x->dtype)
        pn_refuse(b, "the gradient does not match the distances");
    if (b->status != PN_OK) return;
    s.grad = batched(b, grad, rank - 2, sizes);
    s.distances = batched(b, distances, rank - 2, sizes);
    sizes[rank - 1] = x->sizes[x->rank - 1];
    pn_return(c, pn_reshape(b, over_pairs(&s), rank, sizes));
}

// The pairs among one set of points, of which pdist lists the upper triangle, row by row.
typedef struct triangle {
    pairs pairs;
    int64_t count;
    pn_value *places; // [1, points, points]: of each pair in the list, and `count` on the diagonal
} triangle;

// Reads (points, p) from argument `i` on.
static triangle triangle_at(pn_call *c, int i) {
    pn_builder *b = c->b;
    int rank;
    int64_t sizes[PN_MAX_RANK];
    pn_value *x = pn_tensor_at(c, i);
    if (x->rank != 2 || x->sizes[0] > INT32_MAX) x = pn_refuse(b, "the points are not a matrix");
    int64_t n = x->sizes[0];
    triangle t = {pairs_of(b, x, x, pn_real_at(c, i + 1, 2), &rank, sizes), n * (n - 1) / 2};
    pn_value *row = pn_coordinates(b, n, 1), *column = pn_iota(b, n);
    pn_value *first = pn_min(b, row, column), *second = pn_max(b, row, column);
    pn_value *skipped = pn_mul(b, first, pn_sub(b, pn_position(b, 2 * n - 3), first));
    t.places = pn_add(b, pn_div(b, skipped, pn_position(b, 2)), pn_plus(b, second, -1));
    t.places = pn_select(b, pn_eq(b, row, column), pn_position(b, t.count), t.places);
    t.places = pn_unsqueeze(b, t.places, 0);
    return t;
}

static void pdist(pn_call *c) {
    pn_builder *b = c->b;
    triangle t = triangle_at(c, 0);
    pn_value *square = pn_flatten(b, over_pairs(&t.pairs));
    pn_value *list = pn_zeros(b, square->dtype, PN_SIZES(t.count + 1));
    list = pn_scatter_into(b, PN_SCATTER_REPLACE, list, 0, pn_flatten(b, t.places), square);
    pn_return(c, pn_slice(b, list, 0, 0, t.count));
}

static pn_value *as_square(pn_builder *b, pn_value *list, const triangle *t) {
    if (!pn_has_shape(list, 1, &t->count) || list->dtype != t->pairs.rows->dtype)
        return pn_refuse(b, "the gradient does not match the distances");
    pn_value *pieces[] = {list, pn_zeros(b, list->dtype, PN_SIZES(1))};
    return pn_gather(b, pn_concatenate(b, 2, pieces, 0), 0, t->places);
}

// (grad, points, p, distances)
static void pdist_backward(pn_call *c) {
    pn_builder *b = c->b;
    triangle t = triangle_at(c, 1);
    t.pairs.grad = as_square(b, pn_tensor_at(c, 0), &t);
    t.pairs.distances = as_square(b, pn_tensor_at(c, 3), &t);
    pn_return(c, pn_reshape(b, over_pairs(&t.pairs), 2, t.pairs.rows->sizes + 1));
}

const pn_operator pn_distance_operators[] = {
    {"_cdist_forward", cdist},
    {"_cdist_backward", cdist_backward},
    {"_pdist_forward", pdist},
    {"_pdist_backward", pdist_backward},
    {0},
};
