/* The settings of hmat-oss that its two programs share: one thread, median clustering, lower-symmetric storage and ACA+. */
#ifndef HMAT_SETUP_H
#define HMAT_SETUP_H

#include "common.h"
#include <cblas.h>
#include <hmat/hmat.h>

enum { LEAF_SIZE = 100, ETA = 10 };

static hmat_interface_t start_hmat(hmat_value_t scalar) {
    openblas_set_num_threads(1);
    hmat_settings_t settings;
    hmat_get_parameters(&settings);
    settings.compressionMinLeafSize = 1; /* by default small blocks go through an SVD, which triples the assembly time */
    hmat_set_parameters(&settings);
    hmat_interface_t hmat;
    hmat_init_default_interface(&hmat, scalar);
    if (hmat.init()) fail("hmat-oss did not start");
    return hmat;
}

/* Also makes `sorted`: one array per axis, in the order of the tree. */
static hmat_cluster_tree_t *cluster_points(double *points, int count, double *sorted[3]) {
    hmat_clustering_algorithm_t *clustering = hmat_create_clustering_max_dof(hmat_create_clustering_median(), LEAF_SIZE);
    hmat_cluster_tree_t *tree = hmat_create_cluster_tree(points, 3, count, clustering);
    const int *order = hmat_cluster_get_indices(tree);
    for (int axis = 0; axis < 3; axis++) {
        sorted[axis] = allocate(count, sizeof(double));
        for (int i = 0; i < count; i++) sorted[axis][i] = points[3 * order[i] + axis];
    }
    return tree;
}

struct origin { int row, col; };

static void prepare_block(int row, int rows, int col, int cols, int *row_to_user, int *row_from_user, int *col_to_user,
                          int *col_from_user, void *context, hmat_block_info_t *info) {
    (void)rows, (void)cols, (void)row_to_user, (void)row_from_user, (void)col_to_user, (void)col_from_user, (void)context;
    struct origin *origin = allocate(1, sizeof *origin);
    *origin = (struct origin){row, col};
    info->user_data = origin;
    info->release_user_data = free;
}

/* `compute` gets a block's origin as its data. */
static hmat_assemble_context_t assembly_by(hmat_compute_func_t compute, double eps) {
    hmat_assemble_context_t assembly;
    hmat_assemble_context_init(&assembly);
    assembly.prepare = prepare_block;
    assembly.block_compute = compute;
    assembly.compression = hmat_create_compression_aca_plus(eps);
    assembly.lower_symmetric = 1;
    assembly.progress = NULL;
    return assembly;
}

#endif
