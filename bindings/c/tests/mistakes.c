// Each mistake is made on the last rank alone, and must be an error on all, after which the runtime still works.
#include "check.h"
#include <pthread.h>

enum { N = 20 };
#define LAST(bad, good) (rank == ranks - 1 ? (bad) : (good))

static void *from_another_thread(void *matrix) {
    REFUSED(froth_destroy(matrix), "thread");
    return NULL;
}

static void arrays(FrothArray a, FrothArray b, FrothArray x) {
    const struct {
        FrothArray b;
        const char *words;
    } cases[] = {
        {{FROTH_DOUBLE, NULL, N, 1, N}, "the data of b is a null pointer"},
        {{FROTH_DOUBLE, (char *)b.data + 1, N, 1, N}, "not aligned"},
        {{FROTH_DOUBLE, b.data, -N, 1, N}, "b.rows is -20"},
        {{FROTH_DOUBLE, b.data, N, 1, N - 1}, "leading dimension of b is 19"},
        {{FROTH_DOUBLE, b.data, N - 1, 1, N}, "b is 19 x 1 of double, and must be 20 x 1 of double"},
        {{FROTH_FLOAT, b.data, N, 1, N}, "must be 20 x 1 of double"},
        {{0, b.data, N, 1, N}, "the scalar of b is 0"},
        {{FROTH_DOUBLE, b.data, N, INT64_MAX, N}, "too large"},
        {{FROTH_DOUBLE, b.data, N, 2, INT64_MAX}, "too large"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        REFUSED(froth_solve(runtime, a, LAST(cases[k].b, b), x, NULL, NULL), cases[k].words);
    }
    REFUSED(froth_solve(LAST(NULL, runtime), a, b, x, NULL, NULL), "the runtime is a null handle");
    EXPECT(ranks == 1 || strstr(froth_message(), "on rank"));
}

static void structs(FrothArray a, FrothArray b, FrothArray x) {
    REFUSED(froth_solve(runtime, a, b, x, LAST(&(FrothSolveOptions){0}, NULL), NULL), "the size of options is 0");
    REFUSED(froth_solve(runtime, a, b, x, FROTH_OPTIONS(FrothSolveOptions, .method = LAST(77, 0)), NULL),
            "the method is 77");
    REFUSED(froth_solve(runtime, a, b, x, FROTH_OPTIONS(FrothSolveOptions, .method = FROTH_CG), NULL),
            "cg does not suit");

    // Those of an earlier release, and of a later one.
    FrothReport report = {.size = offsetof(FrothReport, iterations), .iterations = -5};
    const FrothSolveOptions earlier = {offsetof(FrothSolveOptions, block), FROTH_QR, -1};
    OK(froth_solve(runtime, a, b, x, &earlier, &report));
    EXPECT(report.method == FROTH_QR && report.iterations == -5 && report.size == offsetof(FrothReport, iterations));
    struct {
        FrothSolveOptions known;
        int64_t added;
    } later = {{.size = sizeof later}, 0};
    OK(froth_solve(runtime, a, b, x, &later.known, NULL));
    later.added = LAST(1, 0);
    REFUSED(froth_solve(runtime, a, b, x, &later.known, NULL), "this release");
}

static void handles(FrothArray a, FrothArray b, FrothArray x) {
    FrothMatrix *matrix = dense(a, 8), *stale = dense(a, 8), *made = matrix;
    FrothFactors *factors;
    OK(froth_destroy(stale));
    REFUSED(froth_multiply(LAST(stale, matrix), FROTH_PLAIN, b, x), "a is a stale handle");
    REFUSED(froth_multiply(LAST(NULL, matrix), FROTH_PLAIN, b, x), "a is a null handle");
    REFUSED(froth_multiply(LAST((FrothMatrix *)&a, matrix), FROTH_PLAIN, b, x), "stale");
    REFUSED(froth_destroy(LAST(stale, matrix)), "stale");
    REFUSED(froth_factor(matrix, NULL, LAST(NULL, &factors)), "factors is a null pointer");
    REFUSED(froth_factor(matrix, FROTH_OPTIONS(FrothFactorOptions, .flags = FROTH_HERMITIAN), &factors), "flags");
    REFUSED(froth_trsm(FROTH_FOR_TRIANGLE, FROTH_PLAIN, matrix, dense(b, 8)), "flags");
    REFUSED(froth_factors_solve((FrothFactors *)matrix, FROTH_PLAIN, b, x, NULL), "in place of factors");
    REFUSED(froth_hmatrix_diagonal(matrix, x), "a is a dense matrix, and must be an H-matrix");
    REFUSED(froth_dense_to_array(matrix, 1, 0, x), "not inside");
    REFUSED(froth_gemm((FrothNumber){1, 0}, FROTH_PLAIN, matrix, FROTH_PLAIN, matrix, (FrothNumber){0, 0}, matrix),
            "overlap");
    REFUSED(froth_dense_zeros(runtime, FROTH_DOUBLE, 1 << 30, 1 << 30, NULL, &made), "blocks");
    EXPECT(made == NULL);
    FAILS(froth_dense_load_factors(runtime, FROTH_DOUBLE, FROTH_LU, "no such folder", &factors), FROTH_FAILED,
          "no such folder");

    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, from_another_thread, matrix) == 0 && pthread_join(thread, NULL) == 0);
    if (ranks > 1) {
        REFUSED(froth_dense_zeros(runtime, FROTH_DOUBLE, N + rank, N, NULL, &made), "ranks differ");
        REFUSED(LAST(froth_wait(runtime), froth_destroy(matrix)), "ranks differ");
    }
    OK(froth_multiply(matrix, FROTH_PLAIN, b, x));
}

static void compressed_rows(void) {
    FrothMatrix *matrix;
    FrothFactors *factors;
    int64_t starts[] = {0, 1, 2}, columns[] = {0, LAST(2, 0)};
    const FrothCsr csr = {sizeof csr, FROTH_DOUBLE, 0, 2, 2, starts, columns, (double[]){1, 1}};
    REFUSED(froth_sparse_from_csr(runtime, &csr, &matrix), "entry 2 (counting from 1) has column 2");
    columns[1] = 0, starts[1] = LAST(3, 1);
    REFUSED(froth_sparse_from_csr(runtime, &csr, &matrix), "row 2 (counting from 1) ends before it starts");
    REFUSED(froth_sparse_from_csr(runtime, LAST(NULL, &csr), &matrix), "csr is a null pointer");
    starts[1] = 1;
    OK(froth_sparse_from_csr(runtime, &csr, &matrix));
    FAILS(froth_factor(matrix, NULL, &factors), FROTH_SINGULAR, "singular");
}

int main(void) {
    REFUSED(froth_wait(NULL), "null handle");
    start(FROTH_OPTIONS(FrothRuntimeOptions, .workers = 1, .gpus = -1));
    OK(froth_destroy(runtime));
    REFUSED(froth_destroy(runtime), "stale");
    REFUSED(froth_runtime_create(FROTH_OPTIONS(FrothRuntimeOptions, .policy = LAST("never", NULL)), &runtime), "never");
    REFUSED(froth_runtime_create(FROTH_OPTIONS(FrothRuntimeOptions, .workers = LAST(1 << 20, 1)), &runtime),
            "workers is");
    start(FROTH_OPTIONS(FrothRuntimeOptions, .workers = 1, .gpus = -1));

    const FrothArray a = noise(FROTH_DOUBLE, N, N), b = noise(FROTH_DOUBLE, N, 1), x = zeros(FROTH_DOUBLE, N, 1);
    arrays(a, b, x);
    structs(a, b, x);
    handles(a, b, x);
    compressed_rows();

    FrothFactors *factors;
    FAILS(froth_solve(runtime, zeros(FROTH_DOUBLE, N, N), b, x, NULL, NULL), FROTH_SINGULAR, "singular");
    OK(froth_factor(dense(zeros(FROTH_DOUBLE, N, N), 8), FROTH_OPTIONS(FrothFactorOptions, .method = FROTH_CHOLESKY),
                    &factors));
    FAILS(froth_factors_solve(factors, FROTH_PLAIN, b, x, NULL), FROTH_NOT_POSITIVE_DEFINITE, "positive definite");
    OK(froth_solve(runtime, a, b, x, NULL, NULL));
    EXPECT(are_close(product(FROTH_PLAIN, a, x), b));

    // The others go on while the last rank has left.
    if (rank < ranks - 1) REFUSED(froth_wait(runtime), "the end of its runtime");
    OK(froth_destroy(runtime));
}
