// Froth: dense, sparse and hierarchical solvers, and dividable tasks, on cores, GPUs and MPI ranks.
//
// Statuses. Every call returns FROTH_OK or the kind of its error, whose text is froth_message().
//
// Handles. Runtimes, matrices, factors and kinds are opaque, and froth_destroy ends each. A null or stale handle is an
// error. A runtime and its objects belong to the thread that made it.
//
// Ranks. Every rank makes the same calls in the same order, with the same arrays, and gets the same results and errors.
// The few calls that are marked "local" are the exception.
//
// Arrays are column-major, and indices count from 0. Froth keeps no pointer to an array once a call has returned, and
// an output may be the memory of an input. A pointer that is not null must be valid for the size that comes with it.
//
// Options and reports begin with `size`, which the caller sets to the sizeof the struct, so that later releases can add
// fields. In options 0 always means the default, and a null pointer means all the defaults. A report may be null too.
//
// Callbacks run on any of the runtime's threads, several at once. They return 0, or else fail, and must not throw or
// jump out. They may call only froth_message, and a split body the froth_split_ functions.
//
// This file is generated from bindings/c/src by `make header`.

#ifndef FROTH_H
#define FROTH_H

#include <stddef.h>
#include <stdint.h>

// The tile in row i and column j of a FrothTiles.
#define FROTH_TILE(tiles, i, j) ((tiles).parts[(i) + (j) * (tiles).rows])

#ifndef __cplusplus
// A pointer to options with their size set: FROTH_OPTIONS(FrothSolveOptions, .method = FROTH_LU).
#define FROTH_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

// The two arguments `parts, part_count` of a submission: FROTH_PARTS(a, b).
#define FROTH_PARTS(...) (FrothPart[]){__VA_ARGS__}, (int64_t)(sizeof((FrothPart[]){__VA_ARGS__}) / sizeof(FrothPart))
#endif

// A flag of FrothDenseOptions: deal the blocks to the ranks for work on one triangle, as by Cholesky.
#define FROTH_FOR_TRIANGLE 16

// A flag of froth_trsm: A stands on the right of the unknown.
#define FROTH_RIGHT 64

// A flag of froth_trsm: A is its upper triangle, not its lower.
#define FROTH_UPPER 128

// A flag of froth_trsm: the diagonal of A is taken for ones.
#define FROTH_UNIT_DIAGONAL 256

// A flag of FrothFactorOptions: a dense matrix or an H-matrix is factored in place, and its handle becomes stale.
#define FROTH_CONSUME 32

// A flag of FrothHMatrixOptions: the matrix equals its adjoint. Half of it is stored, and Cholesky needs this.
#define FROTH_HERMITIAN 1

// A flag of FrothHMatrixOptions: it equals its transpose. For a real matrix that is the same.
#define FROTH_SYMMETRIC 2

// A flag of FrothHMatrixOptions: the tolerance also holds relative to each block's own norm.
#define FROTH_RELATIVE_TO_BLOCKS 4

// A flag of FrothHMatrixOptions: solves never call the functions, and report no residual.
#define FROTH_UNCHECKED_SOLVES 8

// The factors of such a matrix.
typedef struct FrothFactors FrothFactors;

// The code of a task: kernels that run it whole, and a split body that replaces it with smaller tasks.
typedef struct FrothKind FrothKind;

// A dense, sparse or hierarchical matrix that a runtime holds, spread over its ranks.
typedef struct FrothMatrix FrothMatrix;

// Workers, GPUs and ranks.
typedef struct FrothRuntime FrothRuntime;

// What a split body submits to. It is valid until the body returns.
typedef struct FrothSplit FrothSplit;

// What a call returns.
typedef int32_t FrothStatus;

// What a split policy answers. Any other value fails the task.
typedef int32_t FrothDecision;

// A task that awaits a decision, and the state of its rank. Later releases may add fields at the end.
typedef struct FrothOffer {
    // The name of its kind.
    const char *kind;
    // The longest side of its parts.
    int64_t extent;
    // The number of tasks that it lies inside.
    int64_t depth;
    double cost;
    // How long its kernel would take on a core, by what has been measured.
    double cpu_seconds;
    int64_t workers;
    int64_t idle_workers;
    // The ready tasks that wait for a worker.
    int64_t backlog;
    // 1 if all that it waits for is done.
    int32_t is_ready;
    // 1 if it could run whole on a GPU.
    int32_t can_run_on_gpu;
} FrothOffer;

// Decides whether a task with a split body is split. It is asked about the solvers' tasks too.
typedef FrothDecision (*FrothSplitPolicy)(const struct FrothOffer *offer, void *user_data);

// The settings of a runtime. The defaults, and further settings, come from the FROTH_* variables.
typedef struct FrothRuntimeOptions {
    size_t size;
    // Threads that run tasks, on each rank. The default is its cores.
    int64_t workers;
    // GPUs of each rank, or -1 for none. The default is its share of those found.
    int64_t gpus;
    // The bytes that a rank may hold.
    int64_t memory;
    // A folder for what does not fit.
    const char *disk;
    // The name of a scheduler.
    const char *scheduler;
    // A file for a timeline of the run.
    const char *trace;
    // A built-in split policy: "auto", "whole", "size:N" or "depth:N".
    const char *policy;
    // A split policy of your own, in place of that.
    FrothSplitPolicy split_policy;
    // What it is passed.
    void *user_data;
} FrothRuntimeOptions;

// The type of a matrix's entries.
typedef int32_t FrothScalar;

// A column-major array: (FrothArray){FROTH_DOUBLE, data, rows, columns, ld}. Only outputs are written.
typedef struct FrothArray {
    FrothScalar scalar;
    void *data;
    int64_t rows;
    int64_t columns;
    // The entries from one column to the next: at least `rows`.
    int64_t ld;
} FrothArray;

// A way to solve a system.
typedef int32_t FrothMethod;

// The choices of froth_solve and froth_scalapack_solve.
typedef struct FrothSolveOptions {
    size_t size;
    FrothMethod method;
    // The side of a block. The default suits the size and the machine.
    int64_t block;
} FrothSolveOptions;

// How a solve went, for its worst column. What its method does not measure is NaN.
typedef struct FrothReport {
    size_t size;
    // The method that gave the solution.
    FrothMethod method;
    // From froth_solve: 1 if the system does not determine x, even numerically.
    int32_t is_singular;
    int64_t iterations;
    // The independent columns that QR found, or -1.
    int64_t rank;
    // |b - A x| / |b|. For an H-matrix it is estimated from the exact entries of sampled rows.
    double residual;
    // |b - A x| / (|A| |x| + |b|), in norms.
    double backward_error;
    // The same, row by row.
    double componentwise_error;
    // An estimate in the 1-norm.
    double condition;
    // ln |det A|.
    double log_det;
} FrothReport;

// A rank's share of a matrix in ScaLAPACK's layout. The grid takes the runtime's first ranks.
typedef struct FrothLocalArray {
    FrothScalar scalar;
    void *data;
    // The nine numbers of descinit. The context is not read. A rank outside the grid gives the same as the others.
    const int32_t *descriptor;
    int32_t grid_rows;
    int32_t grid_columns;
    // 0 if the ranks are numbered along the grid's rows, as by BLACS's order "Row", and 1 for "Col".
    int32_t grid_order;
} FrothLocalArray;

// How a dense matrix is cut into square blocks, and dealt to the ranks.
typedef struct FrothDenseOptions {
    size_t size;
    // 0 or FROTH_FOR_TRIANGLE.
    int32_t flags;
    // The side of a block. The default suits the size and the machine.
    int64_t block;
} FrothDenseOptions;

// A coefficient. Its imaginary part is 0 for a real matrix.
typedef struct FrothNumber {
    double re;
    double im;
} FrothNumber;

// What is done to a matrix before it is used.
typedef int32_t FrothOp;

// A whole matrix in compressed sparse rows. The columns of a row may come in any order, and duplicates add up.
typedef struct FrothCsr {
    size_t size;
    FrothScalar scalar;
    // The number of the first column and of the first entry: 0, or 1 as in Fortran.
    int32_t index_base;
    int64_t rows;
    int64_t columns;
    // rows + 1 numbers: the entry at which each row starts, and the one after the last.
    const int64_t *row_starts;
    // The column of each entry.
    const int64_t *column_indices;
    const void *values;
} FrothCsr;

// How a matrix, or its factors, are stored.
typedef int32_t FrothFormat;

// What a matrix or factors are.
typedef struct FrothInfo {
    size_t size;
    FrothFormat format;
    FrothScalar scalar;
    // The method of factors, or FROTH_AUTO for a matrix.
    FrothMethod method;
    int64_t rows;
    int64_t columns;
    // The bytes of its numbers, over all ranks.
    int64_t stored_bytes;
    // That of an H-matrix, or the one at which its factorization succeeded. Otherwise it is 0.
    double tolerance;
} FrothInfo;

// The choices of froth_iterate.
typedef struct FrothIterateOptions {
    size_t size;
    // FROTH_CG or FROTH_GMRES. The default is CG where the matrix and the preconditioner may allow it.
    FrothMethod method;
    // The relative residual to reach. The default is 1e-8, or 1e-4 in single precision.
    double tolerance;
    // The default is 1000.
    int64_t max_iterations;
    // The vectors that GMRES keeps. The default is 50.
    int64_t restart;
} FrothIterateOptions;

// The choices of froth_factor.
typedef struct FrothFactorOptions {
    size_t size;
    FrothMethod method;
    // 0 or FROTH_CONSUME.
    int32_t flags;
    // For an H-matrix: a looser tolerance than its own, which makes a cheap preconditioner.
    double tolerance;
    // For a sparse matrix: the factors of one with the same pattern, whose ordering is used again.
    const struct FrothFactors *like;
} FrothFactorOptions;

// The points of the rows, or of the columns.
typedef struct FrothPoints {
    size_t size;
    int64_t count;
    int64_t dimensions;
    // Point after point: x, y, z, x, y, z, ...
    const double *coordinates;
    // Optional: the lowest corner of a box around each element, in the same layout.
    const double *low;
    // Its highest corner.
    const double *high;
    // Optional: a label for each point. Those with the same one stay in one cluster.
    const int64_t *groups;
} FrothPoints;

// Sets entries[i + j * row_count] to the entry in row rows[i] and column columns[j]. They arrive as zeros.
typedef int32_t (*FrothBlockFunction)(const int64_t *rows,
                                      int64_t row_count,
                                      const int64_t *columns,
                                      int64_t column_count,
                                      void *entries,
                                      void *user_data);

// Sets entries[k] to the entry in row rows[k] and column columns[k].
typedef int32_t (*FrothListFunction)(const int64_t *rows,
                                     const int64_t *columns,
                                     int64_t count,
                                     void *entries,
                                     void *user_data);

// Sets *distance to that between the points of two rows. It must obey the triangle inequality.
typedef int32_t (*FrothDistanceFunction)(int64_t first, int64_t second, double *distance, void *user_data);

// An H-matrix that is not yet assembled. `scalar`, `rows` and `block` are needed.
//
// The functions and `user_data` stay in use while the matrix, its factors, or a matrix made from it lives.
typedef struct FrothHMatrixOptions {
    size_t size;
    FrothScalar scalar;
    // Any of FROTH_HERMITIAN or FROTH_SYMMETRIC, FROTH_RELATIVE_TO_BLOCKS and FROTH_UNCHECKED_SOLVES.
    int32_t flags;
    const struct FrothPoints *rows;
    // Points of their own for the columns. Such a matrix is not factored.
    const struct FrothPoints *columns;
    FrothBlockFunction block;
    // Without it, scattered entries are asked for as small blocks around them.
    FrothListFunction list;
    // For a kernel that the coordinates mislead about, such as one on a globe.
    FrothDistanceFunction distance;
    void *user_data;
    // The number that the functions are given for the first row and column: 0, or 1 as in Fortran.
    int32_t index_base;
    // The error of compression, relative to the diagonal. The default is 1e-6, or about 1e-4 in single precision.
    double tolerance;
    // Clusters are distant if the smaller's diameter is at most this times their distance. The default is 30.
    // With -1, every entry is evaluated.
    double admissibility;
    // For a rectangular matrix, the size of entry that the tolerance is relative to.
    double entry_size;
    // The most points in a cluster that is not divided.
    int64_t leaf_size;
    // The most points on a side of a tile, the unit that ranks own.
    int64_t tile_size;
    // The rows on which solves measure their residual.
    int64_t sampled_rows;
    // What a call of `block` costs beside its entries, counted in entries. The default is 64.
    int64_t call_cost;
    // For a kernel that wraps around: a period for each coordinate, INFINITY for one that does not.
    const double *periods;
} FrothHMatrixOptions;

// How a task uses a part.
typedef int32_t FrothMode;

// A box of a dense matrix: its first row and column there, and its size. Change the numbers to get a smaller one.
typedef struct FrothPart {
    const struct FrothMatrix *matrix;
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
} FrothPart;

// What the functions of a kind are given, valid until they return. Later releases may add fields at the end.
typedef struct FrothTask {
    // That of the kind.
    void *user_data;
    int64_t part_count;
    const struct FrothPart *parts;
    // For a kernel, the entries of each part: on the host, or on the device for a CUDA kernel. Otherwise null.
    const struct FrothArray *views;
    // A copy of the value that it was submitted with, aligned for any type, or null.
    const void *value;
    int64_t value_bytes;
    // For a CUDA kernel, the CUstream on which to enqueue. The GPU's primary context is current.
    void *stream;
} FrothTask;

// Runs a task whole. If it fails, so do the tasks that read what it was to write.
typedef int32_t (*FrothKernel)(const struct FrothTask *task);

// Submits the children of a task, on parts inside its own or on temporaries. They compute what its kernels would.
//
// It sees no entries, must be deterministic, and may run more than once, on any rank. If a call on `split` fails, so
// does the task, whatever the body returns.
typedef int32_t (*FrothSplitBody)(struct FrothSplit *split, const struct FrothTask *task);

// Estimates the work of a task, in floating-point operations or the like.
typedef double (*FrothCost)(const struct FrothTask *task);

// A kind of task. It needs a name, and a kernel or a split body.
typedef struct FrothKindOptions {
    size_t size;
    // It shows in errors, traces and offers, and names the kind's measured times.
    const char *name;
    int64_t part_count;
    // The mode of each part.
    const FrothMode *modes;
    // The scalar that every part must have. The default takes any.
    FrothScalar scalar;
    FrothKernel cpu;
    FrothKernel cuda;
    // A kernel's view lies in one block, so a task on several needs this.
    FrothSplitBody split;
    // The default counts the entries of the parts.
    FrothCost cost;
    // It stays in use until the last task of the kind has run.
    void *user_data;
} FrothKindOptions;

// The choices of a submission.
typedef struct FrothTaskOptions {
    size_t size;
    // Added to that of the parent, from -32768 to 32767. Ready tasks run highest first, and then in program order.
    int64_t priority;
    // Bytes that are copied for the task. They never travel: each rank gives its own, equal to the others'.
    const void *value;
    int64_t value_bytes;
} FrothTaskOptions;

// A part, cut into rows and columns of tiles. FROTH_TILE picks one.
typedef struct FrothTiles {
    int64_t rows;
    int64_t columns;
    const struct FrothPart *parts;
} FrothTiles;

// A FrothStatus: success.
#define FROTH_OK 0

// A FrothStatus: a null pointer, a stale handle, a wrong size, or ranks that make different calls.
#define FROTH_INVALID_ARGUMENT 1

// A FrothStatus: Cholesky met a pivot that is not positive.
#define FROTH_NOT_POSITIVE_DEFINITE 2

// A FrothStatus: the matrix is singular, or too nearly so for the method.
#define FROTH_SINGULAR 3

// A FrothStatus: an iteration ended short of its tolerance.
#define FROTH_NOT_CONVERGED 4

// A FrothStatus: a callback did not return 0.
#define FROTH_CALLBACK_FAILED 5

// A FrothStatus: anything else, such as a lack of memory or a damaged file. Later releases may add statuses.
#define FROTH_FAILED 6

// A FrothScalar: float.
#define FROTH_FLOAT 1

// A FrothScalar: double.
#define FROTH_DOUBLE 2

// A FrothScalar: two floats, the real part first.
#define FROTH_COMPLEX_FLOAT 3

// A FrothScalar: two doubles, the real part first.
#define FROTH_COMPLEX_DOUBLE 4

// A FrothOp: nothing.
#define FROTH_PLAIN 0

// A FrothOp: the transpose.
#define FROTH_TRANSPOSE 1

// A FrothOp: the conjugate transpose.
#define FROTH_ADJOINT 2

// A FrothMethod: the choice of the call.
#define FROTH_AUTO 0

// A FrothMethod, for Hermitian positive definite matrices.
#define FROTH_CHOLESKY 1

// A FrothMethod, for Hermitian or symmetric matrices.
#define FROTH_LDLT 2

// A FrothMethod, for square matrices.
#define FROTH_LU 3

// A FrothMethod, for least squares.
#define FROTH_QR 4

// A FrothMethod: conjugate gradients.
#define FROTH_CG 5

// A FrothMethod: restarted GMRES.
#define FROTH_GMRES 6

// A FrothDecision: run a kernel on the task, wherever it should end soonest. One that cannot run whole is split.
#define FROTH_WHOLE 0

// A FrothDecision: replace it with its children.
#define FROTH_SPLIT 1

// A FrothDecision: run its children in order on one worker.
#define FROTH_INLINE 2

// A FrothDecision: ask again when it is ready, or when a worker has nothing else to do.
#define FROTH_LATER 3

// A FrothDecision: run it whole on a core, if it can.
#define FROTH_WHOLE_ON_CPU 4

// A FrothDecision: run it whole on a GPU, if it can.
#define FROTH_WHOLE_ON_GPU 5

// A FrothFormat.
#define FROTH_DENSE 1

// A FrothFormat.
#define FROTH_SPARSE 2

// A FrothFormat: an H-matrix.
#define FROTH_HIERARCHICAL 3

// A FrothMode: it only reads.
#define FROTH_IN 1

// A FrothMode: it reads and writes.
#define FROTH_INOUT 2

// A FrothMode: it overwrites all of it, and may find any values there.
#define FROTH_OUT 3

// A FrothMode: it reads and writes, alone but in any order with its neighbours in this mode.
#define FROTH_COMMUTE 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last error, in UTF-8, valid until its next one. It is never null. Local.
const char *froth_message(void);

// The release of the library, such as "0.1.0". Local.
const char *froth_version(void);

// Starts a runtime: on all the ranks if a launcher such as mpirun started the program, and otherwise alone.
//
// It initializes MPI if the program has not, and then finalizes it at exit.
FrothStatus froth_runtime_create(const struct FrothRuntimeOptions *options, struct FrothRuntime **runtime);

// Starts a runtime on the ranks of a live intra-communicator, given as MPI_Comm_c2f(communicator).
//
// With several ranks, MPI must run at MPI_THREAD_MULTIPLE. The runtime talks on a duplicate, so the program's own
// calls can go on beside it. Destroy it before MPI_Finalize.
FrothStatus froth_runtime_attach(int32_t communicator,
                                 const struct FrothRuntimeOptions *options,
                                 struct FrothRuntime **runtime);

// This process's rank, from 0, and the number of ranks. Local.
FrothStatus froth_runtime_rank(const struct FrothRuntime *runtime, int32_t *rank, int32_t *ranks);

// Waits for all tasks. It returns the earliest failure that no call has returned yet.
//
// The runtime stays usable after any error. What a failed task was to write stays spoilt until it is overwritten.
FrothStatus froth_wait(struct FrothRuntime *runtime);

// Ends a runtime, a matrix, factors or a kind. Tasks that have been submitted still run.
//
// For a runtime it waits as froth_wait does, and ends its matrices and factors too. For a kind it is local.
FrothStatus froth_destroy(void *object);

// Solves A x = b for each column of b, with scaling, refinement and an estimate of the condition. A is not changed.
//
// FROTH_AUTO takes Cholesky for a Hermitian matrix, LU if that fails or for another square one, and otherwise QR,
// which gives the least-squares solution of least norm. Both triangles of a Hermitian matrix are given.
FrothStatus froth_solve(struct FrothRuntime *runtime,
                        struct FrothArray a,
                        struct FrothArray b,
                        struct FrothArray x,
                        const struct FrothSolveOptions *options,
                        struct FrothReport *report);

// Overwrites B with the solution of A X = B, as p?gesv, p?posv and p?gels do. A is not changed.
//
// FROTH_AUTO takes LU, or QR for a tall A, whose solution takes the first rows of B. Cholesky and LDLT read the lower
// triangle.
FrothStatus froth_scalapack_solve(struct FrothRuntime *runtime,
                                  struct FrothLocalArray a,
                                  struct FrothLocalArray b,
                                  const struct FrothSolveOptions *options);

// A dense matrix of zeros. A block takes memory only once it is used.
FrothStatus froth_dense_zeros(struct FrothRuntime *runtime,
                              FrothScalar scalar,
                              int64_t rows,
                              int64_t columns,
                              const struct FrothDenseOptions *options,
                              struct FrothMatrix **matrix);

// A dense matrix that is a copy of an array. Each rank reads only the blocks that it keeps.
FrothStatus froth_dense_from_array(struct FrothRuntime *runtime,
                                   struct FrothArray entries,
                                   const struct FrothDenseOptions *options,
                                   struct FrothMatrix **matrix);

// Copies a box of a dense matrix to every rank: from this row and column, with the shape of `entries`.
//
// It waits only for the tasks that write the box.
FrothStatus froth_dense_to_array(const struct FrothMatrix *matrix,
                                 int64_t row,
                                 int64_t column,
                                 struct FrothArray entries);

// A dense matrix that is a copy of the ranks' local arrays, in blocks of its own.
FrothStatus froth_dense_from_scalapack(struct FrothRuntime *runtime,
                                       struct FrothLocalArray entries,
                                       const struct FrothDenseOptions *options,
                                       struct FrothMatrix **matrix);

// Waits for a dense matrix, and copies it into the ranks' local arrays.
FrothStatus froth_dense_to_scalapack(const struct FrothMatrix *matrix, struct FrothLocalArray entries);

// Submits the making of a copy of a dense matrix. By default it has the same size of blocks.
FrothStatus froth_dense_copy(const struct FrothMatrix *matrix,
                             const struct FrothDenseOptions *options,
                             struct FrothMatrix **copy);

// Submits C = alpha op(A) op(B) + beta C, for dense matrices.
FrothStatus froth_gemm(struct FrothNumber alpha,
                       FrothOp op_a,
                       const struct FrothMatrix *a,
                       FrothOp op_b,
                       const struct FrothMatrix *b,
                       struct FrothNumber beta,
                       struct FrothMatrix *c);

// Submits B = inverse(op(A)) B for a lower triangle A, or as FROTH_RIGHT, FROTH_UPPER and FROTH_UNIT_DIAGONAL say.
FrothStatus froth_trsm(int32_t flags, FrothOp op_a, const struct FrothMatrix *a, struct FrothMatrix *b);

// A sparse matrix, of which each rank keeps some rows.
FrothStatus froth_sparse_from_csr(struct FrothRuntime *runtime,
                                  const struct FrothCsr *csr,
                                  struct FrothMatrix **matrix);

// Describes a matrix or factors. Local.
FrothStatus froth_info(const void *object, struct FrothInfo *info);

// y = op(A) x, for each column of x. A sparse matrix takes only FROTH_PLAIN.
FrothStatus froth_multiply(const struct FrothMatrix *a, FrothOp op, struct FrothArray x, struct FrothArray y);

// Submits Y = A X, where X and Y are dense matrices that stay spread over the ranks.
FrothStatus froth_multiply_into(const struct FrothMatrix *a, const struct FrothMatrix *x, struct FrothMatrix *y);

// Solves A x = b by iterations from zero, for each column of b.
//
// A sparse matrix takes a null preconditioner, and uses its diagonal. An H-matrix takes the factors of one like it,
// such as its own at a looser tolerance.
FrothStatus froth_iterate(const struct FrothMatrix *a,
                          const struct FrothFactors *preconditioner,
                          struct FrothArray b,
                          struct FrothArray x,
                          const struct FrothIterateOptions *options,
                          struct FrothReport *report);

// Factors a matrix. FROTH_AUTO takes:
//
// - for a dense matrix LU, or QR if it is tall. Cholesky and LDLT read the lower triangle of a Hermitian matrix.
//   The work is only submitted, so a bad pivot comes out of the next call that waits;
// - for a sparse matrix Cholesky if it proves positive definite, and otherwise LU;
// - for an H-matrix LU, or LDLT if it has a symmetry. Unless it is consumed, a Hermitian one tries Cholesky first.
FrothStatus froth_factor(struct FrothMatrix *a,
                         const struct FrothFactorOptions *options,
                         struct FrothFactors **factors);

// Solves op(A) x = b for each column of b. Dense LU and H-matrices take any op.
FrothStatus froth_factors_solve(const struct FrothFactors *factors,
                                FrothOp op,
                                struct FrothArray b,
                                struct FrothArray x,
                                struct FrothReport *report);

// Submits B = inverse(A) B, for a dense B that stays spread over the ranks. After QR the solution is its first rows.
FrothStatus froth_factors_solve_in_place(const struct FrothFactors *factors, struct FrothMatrix *b);

// ln |det A|, from any method but QR.
FrothStatus froth_factors_log_det(const struct FrothFactors *factors, double *log_det);

// A copy of the dense factors of Cholesky or LU, in the triangles that LAPACK puts them in. For QR the upper one is R.
FrothStatus froth_factors_to_dense(const struct FrothFactors *factors, struct FrothMatrix **matrix);

// For each of the `count` rows of a dense L U, the row of A that it equals.
FrothStatus froth_factors_permutation(const struct FrothFactors *factors, int64_t *rows, int64_t count);

// Saves factors in a folder that all ranks see, whole or not at all. Any number of ranks can load them.
FrothStatus froth_factors_save(const struct FrothFactors *factors, const char *folder);

// Loads dense factors, which must have this scalar and this method.
FrothStatus froth_dense_load_factors(struct FrothRuntime *runtime,
                                     FrothScalar scalar,
                                     FrothMethod method,
                                     const char *folder,
                                     struct FrothFactors **factors);

// Loads the factors of a sparse matrix. Those of another are refused.
FrothStatus froth_sparse_load_factors(const struct FrothMatrix *a, const char *folder, struct FrothFactors **factors);

// Assembles an H-matrix, and waits for it.
FrothStatus froth_hmatrix_assemble(struct FrothRuntime *runtime,
                                   const struct FrothHMatrixOptions *options,
                                   struct FrothMatrix **matrix);

// y = A x for a rectangular H-matrix that is never stored, which is faster for a single product.
FrothStatus froth_hmatrix_multiply_once(struct FrothRuntime *runtime,
                                        const struct FrothHMatrixOptions *options,
                                        struct FrothArray x,
                                        struct FrothArray y);

// Loads saved factors of an H-matrix, in place of assembling and factoring it. Those of another are refused.
FrothStatus froth_hmatrix_load_factors(struct FrothRuntime *runtime,
                                       const struct FrothHMatrixOptions *options,
                                       const char *folder,
                                       struct FrothFactors **factors);

// The diagonal of a square H-matrix, as one column.
FrothStatus froth_hmatrix_diagonal(const struct FrothMatrix *a, struct FrothArray diagonal);

// alpha A, as a new H-matrix.
FrothStatus froth_hmatrix_scaled(const struct FrothMatrix *a, struct FrothNumber alpha, struct FrothMatrix **result);

// A + sigma I, as a new H-matrix.
FrothStatus froth_hmatrix_shifted(const struct FrothMatrix *a, struct FrothNumber sigma, struct FrothMatrix **result);

// A copy of an H-matrix at a looser tolerance.
FrothStatus froth_hmatrix_coarsened(const struct FrothMatrix *a, double tolerance, struct FrothMatrix **result);

// alpha A + beta B, for H-matrices with the same points and settings.
FrothStatus froth_hmatrix_sum(struct FrothNumber alpha,
                              const struct FrothMatrix *a,
                              struct FrothNumber beta,
                              const struct FrothMatrix *b,
                              struct FrothMatrix **result);

// op(A) op(B), for H-matrices with the same points and leaf size on the side where they meet.
FrothStatus froth_hmatrix_product(FrothOp op_a,
                                  const struct FrothMatrix *a,
                                  FrothOp op_b,
                                  const struct FrothMatrix *b,
                                  struct FrothMatrix **result);

// Draws the blocks of an H-matrix, or of its factors, and their ranks. Rank 0 writes the file.
FrothStatus froth_hmatrix_write_svg(const void *object, const char *file);

// y = op(L) x, for the first factor of an H-matrix. For Cholesky and standard normal x, L x has the covariance A.
FrothStatus froth_hmatrix_multiply_lower(const struct FrothFactors *factors,
                                         FrothOp op,
                                         struct FrothArray x,
                                         struct FrothArray y);

// Solves op(L) x = b.
FrothStatus froth_hmatrix_solve_lower(const struct FrothFactors *factors,
                                      FrothOp op,
                                      struct FrothArray b,
                                      struct FrothArray x);

// The diagonal of L, as one column.
FrothStatus froth_hmatrix_lower_diagonal(const struct FrothFactors *factors, struct FrothArray diagonal);

// The diagonal of D after LDLT of a Hermitian H-matrix: as many times -1 as it has negative eigenvalues, and else 1.
FrothStatus froth_hmatrix_signs(const struct FrothFactors *factors, struct FrothArray signs);

// adjoint(b) inverse(A) b for each column of b, after Cholesky. `forms` is one column of doubles.
FrothStatus froth_hmatrix_quadratic_forms(const struct FrothFactors *factors,
                                          struct FrothArray b,
                                          struct FrothArray forms);

// The same for each row of a rectangular H-matrix, whose columns have the points of A.
FrothStatus froth_hmatrix_quadratic_forms_of_rows(const struct FrothFactors *factors,
                                                  const struct FrothMatrix *b,
                                                  struct FrothArray forms);

// |b - A x| / |b| for any x, from the exact entries of sampled rows.
FrothStatus froth_hmatrix_residual(const struct FrothFactors *factors,
                                   struct FrothArray x,
                                   struct FrothArray b,
                                   double *residual);

// Makes a kind, which any runtime and thread may use. Local.
FrothStatus froth_kind_create(const struct FrothKindOptions *options, struct FrothKind **kind);

// All of a dense matrix, as a part. Local.
FrothStatus froth_dense_part(const struct FrothMatrix *matrix, struct FrothPart *part);

// Submits a task, and returns at once. Tasks run in any order that gives the result of running them one by one.
//
// Two parts may overlap only if both are read. The task runs on the rank where its first written part begins.
FrothStatus froth_submit(struct FrothRuntime *runtime,
                         const struct FrothKind *kind,
                         const struct FrothPart *parts,
                         int64_t part_count,
                         const struct FrothTaskOptions *options);

// Submits a child. Children of a FROTH_IN part only read it, and those of a FROTH_COMMUTE part only commute.
FrothStatus froth_split_submit(struct FrothSplit *split,
                               const struct FrothKind *kind,
                               const struct FrothPart *parts,
                               int64_t part_count,
                               const struct FrothTaskOptions *options);

// Cuts a part into tiles of at most this side, along the borders of blocks. They are valid until the body returns.
//
// A side of 0 means about half of the task, the same for all its parts. A task of single entries then gets no
// tiles, and is left whole. After an error there are no tiles either.
FrothStatus froth_split_tiles(struct FrothSplit *split, struct FrothPart part, int64_t side, struct FrothTiles *tiles);

// A block of zeros for the children, freed after the last of them. It has the scalar and the rank of parts[near].
FrothStatus froth_split_temporary(struct FrothSplit *split,
                                  int64_t rows,
                                  int64_t columns,
                                  int64_t near,
                                  struct FrothPart *part);

// Leaves the task whole, and forgets what the body has submitted.
FrothStatus froth_split_decline(struct FrothSplit *split);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FROTH_H */
