! Froth's solvers for Fortran 2018. Compile this file with your program, and link it with -lfroth.
!
! Each function is that of froth.h, which documents it, and returns a status. What differs:
!
! - Handles are type(c_ptr). A struct FrothSolveOptions is the type froth_solve_options_t, whose fields have defaults.
! - Options and reports are optional arguments. Sizes and indices are integer(c_int64_t).
! - froth_array(a) describes an array that has the target attribute.
! - Indices count from 1 in compressed rows and in callbacks, unless index_base is set to 0. Others count from 0.
! - Text ends with c_null_char, but for the result of froth_message().
module froth
    use, intrinsic :: iso_c_binding
    implicit none
    private :: describe, of_floats, of_doubles, of_complex_floats, of_complex_doubles

    integer(c_int32_t), parameter :: FROTH_OK = 0, FROTH_INVALID_ARGUMENT = 1, FROTH_NOT_POSITIVE_DEFINITE = 2, &
        FROTH_SINGULAR = 3, FROTH_NOT_CONVERGED = 4, FROTH_CALLBACK_FAILED = 5, FROTH_FAILED = 6
    integer(c_int32_t), parameter :: FROTH_FLOAT = 1, FROTH_DOUBLE = 2, FROTH_COMPLEX_FLOAT = 3, &
        FROTH_COMPLEX_DOUBLE = 4
    integer(c_int32_t), parameter :: FROTH_PLAIN = 0, FROTH_TRANSPOSE = 1, FROTH_ADJOINT = 2
    integer(c_int32_t), parameter :: FROTH_AUTO = 0, FROTH_CHOLESKY = 1, FROTH_LDLT = 2, FROTH_LU = 3, FROTH_QR = 4, &
        FROTH_CG = 5, FROTH_GMRES = 6
    integer(c_int32_t), parameter :: FROTH_DENSE = 1, FROTH_SPARSE = 2, FROTH_HIERARCHICAL = 3
    integer(c_int32_t), parameter :: FROTH_FOR_TRIANGLE = 16, FROTH_CONSUME = 32
    integer(c_int32_t), parameter :: FROTH_RIGHT = 64, FROTH_UPPER = 128, FROTH_UNIT_DIAGONAL = 256
    integer(c_int32_t), parameter :: FROTH_HERMITIAN = 1, FROTH_SYMMETRIC = 2, FROTH_RELATIVE_TO_BLOCKS = 4, &
        FROTH_UNCHECKED_SOLVES = 8

    type, bind(c) :: froth_runtime_options_t
        integer(c_size_t) :: size = 80
        integer(c_int64_t) :: workers = 0, gpus = 0, memory = 0
        type(c_ptr) :: disk = c_null_ptr, scheduler = c_null_ptr, trace = c_null_ptr, policy = c_null_ptr
        type(c_funptr) :: split_policy = c_null_funptr
        type(c_ptr) :: user_data = c_null_ptr
    end type

    type, bind(c) :: froth_array_t
        integer(c_int32_t) :: scalar = 0
        type(c_ptr) :: data = c_null_ptr
        integer(c_int64_t) :: rows = 0, columns = 0, ld = 0
    end type

    type, bind(c) :: froth_solve_options_t
        integer(c_size_t) :: size = 24
        integer(c_int32_t) :: method = 0
        integer(c_int64_t) :: block = 0
    end type

    type, bind(c) :: froth_report_t
        integer(c_size_t) :: size = 72
        integer(c_int32_t) :: method = 0, is_singular = 0
        integer(c_int64_t) :: iterations = 0, rank = 0
        real(c_double) :: residual = 0, backward_error = 0, componentwise_error = 0, condition = 0, log_det = 0
    end type

    type, bind(c) :: froth_local_array_t
        integer(c_int32_t) :: scalar = 0
        type(c_ptr) :: data = c_null_ptr, descriptor = c_null_ptr
        integer(c_int32_t) :: grid_rows = 0, grid_columns = 0, grid_order = 0
    end type

    type, bind(c) :: froth_dense_options_t
        integer(c_size_t) :: size = 24
        integer(c_int32_t) :: flags = 0
        integer(c_int64_t) :: block = 0
    end type

    type, bind(c) :: froth_number_t
        real(c_double) :: re = 0, im = 0
    end type

    type, bind(c) :: froth_csr_t
        integer(c_size_t) :: size = 56
        integer(c_int32_t) :: scalar = 0, index_base = 1
        integer(c_int64_t) :: rows = 0, columns = 0
        type(c_ptr) :: row_starts = c_null_ptr, column_indices = c_null_ptr, values = c_null_ptr
    end type

    type, bind(c) :: froth_info_t
        integer(c_size_t) :: size = 56
        integer(c_int32_t) :: format = 0, scalar = 0, method = 0
        integer(c_int64_t) :: rows = 0, columns = 0, stored_bytes = 0
        real(c_double) :: tolerance = 0
    end type

    type, bind(c) :: froth_iterate_options_t
        integer(c_size_t) :: size = 40
        integer(c_int32_t) :: method = 0
        real(c_double) :: tolerance = 0
        integer(c_int64_t) :: max_iterations = 0, restart = 0
    end type

    type, bind(c) :: froth_factor_options_t
        integer(c_size_t) :: size = 32
        integer(c_int32_t) :: method = 0, flags = 0
        real(c_double) :: tolerance = 0
        type(c_ptr) :: like = c_null_ptr
    end type

    type, bind(c) :: froth_points_t
        integer(c_size_t) :: size = 56
        integer(c_int64_t) :: count = 0, dimensions = 0
        type(c_ptr) :: coordinates = c_null_ptr, low = c_null_ptr, high = c_null_ptr, groups = c_null_ptr
    end type

    type, bind(c) :: froth_hmatrix_options_t
        integer(c_size_t) :: size = 136
        integer(c_int32_t) :: scalar = 0, flags = 0
        type(c_ptr) :: rows = c_null_ptr, columns = c_null_ptr
        type(c_funptr) :: block = c_null_funptr, list = c_null_funptr, distance = c_null_funptr
        type(c_ptr) :: user_data = c_null_ptr
        integer(c_int32_t) :: index_base = 1
        real(c_double) :: tolerance = 0, admissibility = 0, entry_size = 0
        integer(c_int64_t) :: leaf_size = 0, tile_size = 0, sampled_rows = 0, call_cost = 0
        type(c_ptr) :: periods = c_null_ptr
    end type

    !> froth_array(a, rows): a contiguous vector or matrix, or its first rows.
    interface froth_array
        module procedure of_floats, of_doubles, of_complex_floats, of_complex_doubles
    end interface

    interface
        integer(c_int32_t) function froth_runtime_create(options, runtime) bind(c)
            import
            type(froth_runtime_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: runtime
        end function
        integer(c_int32_t) function froth_runtime_attach(communicator, options, runtime) bind(c)
            import
            integer(c_int32_t), value :: communicator
            type(froth_runtime_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: runtime
        end function
        integer(c_int32_t) function froth_runtime_rank(runtime, rank, ranks) bind(c)
            import
            type(c_ptr), value :: runtime
            integer(c_int32_t), intent(out) :: rank, ranks
        end function
        integer(c_int32_t) function froth_wait(runtime) bind(c)
            import
            type(c_ptr), value :: runtime
        end function
        integer(c_int32_t) function froth_destroy(object) bind(c)
            import
            type(c_ptr), value :: object
        end function
        integer(c_int32_t) function froth_solve(runtime, a, b, x, options, report) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_array_t), value :: a, b, x
            type(froth_solve_options_t), intent(in), optional :: options
            type(froth_report_t), intent(inout), optional :: report
        end function
        integer(c_int32_t) function froth_scalapack_solve(runtime, a, b, options) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_local_array_t), value :: a, b
            type(froth_solve_options_t), intent(in), optional :: options
        end function
        integer(c_int32_t) function froth_dense_zeros(runtime, scalar, rows, columns, options, matrix) bind(c)
            import
            type(c_ptr), value :: runtime
            integer(c_int32_t), value :: scalar
            integer(c_int64_t), value :: rows, columns
            type(froth_dense_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_dense_from_array(runtime, entries, options, matrix) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_array_t), value :: entries
            type(froth_dense_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_dense_to_array(matrix, row, column, entries) bind(c)
            import
            type(c_ptr), value :: matrix
            integer(c_int64_t), value :: row, column
            type(froth_array_t), value :: entries
        end function
        integer(c_int32_t) function froth_dense_from_scalapack(runtime, entries, options, matrix) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_local_array_t), value :: entries
            type(froth_dense_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_dense_to_scalapack(matrix, entries) bind(c)
            import
            type(c_ptr), value :: matrix
            type(froth_local_array_t), value :: entries
        end function
        integer(c_int32_t) function froth_dense_copy(matrix, options, copy) bind(c)
            import
            type(c_ptr), value :: matrix
            type(froth_dense_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: copy
        end function
        integer(c_int32_t) function froth_gemm(alpha, op_a, a, op_b, b, beta, c) bind(c)
            import
            type(froth_number_t), value :: alpha, beta
            integer(c_int32_t), value :: op_a, op_b
            type(c_ptr), value :: a, b, c
        end function
        integer(c_int32_t) function froth_trsm(flags, op_a, a, b) bind(c)
            import
            integer(c_int32_t), value :: flags, op_a
            type(c_ptr), value :: a, b
        end function
        integer(c_int32_t) function froth_sparse_from_csr(runtime, csr, matrix) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_csr_t), intent(in) :: csr
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_info(object, info) bind(c)
            import
            type(c_ptr), value :: object
            type(froth_info_t), intent(inout) :: info
        end function
        integer(c_int32_t) function froth_multiply(a, op, x, y) bind(c)
            import
            type(c_ptr), value :: a
            integer(c_int32_t), value :: op
            type(froth_array_t), value :: x, y
        end function
        integer(c_int32_t) function froth_multiply_into(a, x, y) bind(c)
            import
            type(c_ptr), value :: a, x, y
        end function
        integer(c_int32_t) function froth_iterate(a, preconditioner, b, x, options, report) bind(c)
            import
            type(c_ptr), value :: a, preconditioner
            type(froth_array_t), value :: b, x
            type(froth_iterate_options_t), intent(in), optional :: options
            type(froth_report_t), intent(inout), optional :: report
        end function
        integer(c_int32_t) function froth_factor(a, options, factors) bind(c)
            import
            type(c_ptr), value :: a
            type(froth_factor_options_t), intent(in), optional :: options
            type(c_ptr), intent(out) :: factors
        end function
        integer(c_int32_t) function froth_factors_solve(factors, op, b, x, report) bind(c)
            import
            type(c_ptr), value :: factors
            integer(c_int32_t), value :: op
            type(froth_array_t), value :: b, x
            type(froth_report_t), intent(inout), optional :: report
        end function
        integer(c_int32_t) function froth_factors_solve_in_place(factors, b) bind(c)
            import
            type(c_ptr), value :: factors, b
        end function
        integer(c_int32_t) function froth_factors_log_det(factors, log_det) bind(c)
            import
            type(c_ptr), value :: factors
            real(c_double), intent(out) :: log_det
        end function
        integer(c_int32_t) function froth_factors_to_dense(factors, matrix) bind(c)
            import
            type(c_ptr), value :: factors
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_factors_permutation(factors, rows, count) bind(c)
            import
            type(c_ptr), value :: factors
            integer(c_int64_t), intent(out) :: rows(*)
            integer(c_int64_t), value :: count
        end function
        integer(c_int32_t) function froth_factors_save(factors, folder) bind(c)
            import
            type(c_ptr), value :: factors
            character(kind=c_char), intent(in) :: folder(*)
        end function
        integer(c_int32_t) function froth_dense_load_factors(runtime, scalar, method, folder, factors) bind(c)
            import
            type(c_ptr), value :: runtime
            integer(c_int32_t), value :: scalar, method
            character(kind=c_char), intent(in) :: folder(*)
            type(c_ptr), intent(out) :: factors
        end function
        integer(c_int32_t) function froth_sparse_load_factors(a, folder, factors) bind(c)
            import
            type(c_ptr), value :: a
            character(kind=c_char), intent(in) :: folder(*)
            type(c_ptr), intent(out) :: factors
        end function
        integer(c_int32_t) function froth_hmatrix_assemble(runtime, options, matrix) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_hmatrix_options_t), intent(in) :: options
            type(c_ptr), intent(out) :: matrix
        end function
        integer(c_int32_t) function froth_hmatrix_multiply_once(runtime, options, x, y) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_hmatrix_options_t), intent(in) :: options
            type(froth_array_t), value :: x, y
        end function
        integer(c_int32_t) function froth_hmatrix_load_factors(runtime, options, folder, factors) bind(c)
            import
            type(c_ptr), value :: runtime
            type(froth_hmatrix_options_t), intent(in) :: options
            character(kind=c_char), intent(in) :: folder(*)
            type(c_ptr), intent(out) :: factors
        end function
        integer(c_int32_t) function froth_hmatrix_diagonal(a, diagonal) bind(c)
            import
            type(c_ptr), value :: a
            type(froth_array_t), value :: diagonal
        end function
        integer(c_int32_t) function froth_hmatrix_scaled(a, alpha, result) bind(c)
            import
            type(c_ptr), value :: a
            type(froth_number_t), value :: alpha
            type(c_ptr), intent(out) :: result
        end function
        integer(c_int32_t) function froth_hmatrix_shifted(a, sigma, result) bind(c)
            import
            type(c_ptr), value :: a
            type(froth_number_t), value :: sigma
            type(c_ptr), intent(out) :: result
        end function
        integer(c_int32_t) function froth_hmatrix_coarsened(a, tolerance, result) bind(c)
            import
            type(c_ptr), value :: a
            real(c_double), value :: tolerance
            type(c_ptr), intent(out) :: result
        end function
        integer(c_int32_t) function froth_hmatrix_sum(alpha, a, beta, b, result) bind(c)
            import
            type(froth_number_t), value :: alpha, beta
            type(c_ptr), value :: a, b
            type(c_ptr), intent(out) :: result
        end function
        integer(c_int32_t) function froth_hmatrix_product(op_a, a, op_b, b, result) bind(c)
            import
            integer(c_int32_t), value :: op_a, op_b
            type(c_ptr), value :: a, b
            type(c_ptr), intent(out) :: result
        end function
        integer(c_int32_t) function froth_hmatrix_write_svg(object, file) bind(c)
            import
            type(c_ptr), value :: object
            character(kind=c_char), intent(in) :: file(*)
        end function
        integer(c_int32_t) function froth_hmatrix_multiply_lower(factors, op, x, y) bind(c)
            import
            type(c_ptr), value :: factors
            integer(c_int32_t), value :: op
            type(froth_array_t), value :: x, y
        end function
        integer(c_int32_t) function froth_hmatrix_solve_lower(factors, op, b, x) bind(c)
            import
            type(c_ptr), value :: factors
            integer(c_int32_t), value :: op
            type(froth_array_t), value :: b, x
        end function
        integer(c_int32_t) function froth_hmatrix_lower_diagonal(factors, diagonal) bind(c)
            import
            type(c_ptr), value :: factors
            type(froth_array_t), value :: diagonal
        end function
        integer(c_int32_t) function froth_hmatrix_signs(factors, signs) bind(c)
            import
            type(c_ptr), value :: factors
            type(froth_array_t), value :: signs
        end function
        integer(c_int32_t) function froth_hmatrix_quadratic_forms(factors, b, forms) bind(c)
            import
            type(c_ptr), value :: factors
            type(froth_array_t), value :: b, forms
        end function
        integer(c_int32_t) function froth_hmatrix_quadratic_forms_of_rows(factors, b, forms) bind(c)
            import
            type(c_ptr), value :: factors, b
            type(froth_array_t), value :: forms
        end function
        integer(c_int32_t) function froth_hmatrix_residual(factors, x, b, residual) bind(c)
            import
            type(c_ptr), value :: factors
            type(froth_array_t), value :: x, b
            real(c_double), intent(out) :: residual
        end function
    end interface

contains

    !> The message of this thread's last error.
    function froth_message() result(message)
        character(:), allocatable :: message
        interface
            type(c_ptr) function message_in_c() bind(c, name='froth_message')
                import
            end function
            integer(c_size_t) function strlen(text) bind(c)
                import
                type(c_ptr), value :: text
            end function
        end interface
        character(kind=c_char), pointer :: letters(:)
        call c_f_pointer(message_in_c(), letters, [strlen(message_in_c())])
        allocate (character(size(letters)) :: message)
        message = transfer(letters, message)
    end function

    !> An array that cannot be described gets the leading dimension -1, which every call refuses.
    type(froth_array_t) function describe(scalar, a, rows) result(array)
        integer(c_int32_t), intent(in) :: scalar
        type(*), intent(in), target :: a(..)
        integer, intent(in), optional :: rows
        integer(c_int64_t) :: sides(max(2, rank(a)))
        sides = 1
        sides(:rank(a)) = shape(a, c_int64_t)
        array = froth_array_t(scalar, c_null_ptr, sides(1), sides(2), -1)
        if (present(rows)) array%rows = rows
        if (is_contiguous(a) .and. rank(a) <= 2) array%ld = sides(1)
        if (is_contiguous(a) .and. size(a) > 0) array%data = c_loc(a)
    end function

    type(froth_array_t) function of_floats(a, rows) result(array)
        real(c_float), intent(in), target :: a(..)
        integer, intent(in), optional :: rows
        array = describe(FROTH_FLOAT, a, rows)
    end function

    type(froth_array_t) function of_doubles(a, rows) result(array)
        real(c_double), intent(in), target :: a(..)
        integer, intent(in), optional :: rows
        array = describe(FROTH_DOUBLE, a, rows)
    end function

    type(froth_array_t) function of_complex_floats(a, rows) result(array)
        complex(c_float_complex), intent(in), target :: a(..)
        integer, intent(in), optional :: rows
        array = describe(FROTH_COMPLEX_FLOAT, a, rows)
    end function

    type(froth_array_t) function of_complex_doubles(a, rows) result(array)
        complex(c_double_complex), intent(in), target :: a(..)
        integer, intent(in), optional :: rows
        array = describe(FROTH_COMPLEX_DOUBLE, a, rows)
    end function
end module
