//! The native module `froth._native`. It only converts arguments for `froth_bindings`; what users see is in `python/froth`.

mod arrays;
mod callbacks;
mod einsum;
mod gp;
mod hmatrix;
mod names;
mod runtime;
mod simulate;
mod solvers;
mod tasks;
mod thread;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        runtime::{Object, Runtime},
        simulate::simulate,
        tasks::{Kind, Split},
        thread::shut_down,
    };

    #[pymodule_export]
    use crate::einsum::{check_contraction, contract, sample};

    #[pymodule_export]
    use crate::gp::{gp_cross_validation, gp_fit, gp_predict, gp_save};

    #[pymodule_export]
    use crate::hmatrix::{
        apply_lower, assemble, coarsened, diagonal, factor_diagonal, hmatrix_product, hmatrix_sum,
        load_hmatrix_factors, multiply_once, quadratic_forms, quadratic_forms_of_rows, residual, scaled, shifted, svg,
    };

    #[pymodule_export]
    use crate::solvers::{
        copy, factor, factors_solve, factors_to_dense, from_array, from_csr, gemm, iterate, load_dense_factors,
        load_sparse_factors, log_det, multiply, multiply_into, permutation, save, solve, solve_in_place, to_array,
        zeros,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
