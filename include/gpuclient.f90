! libgpuclient for Fortran 2018: named vectors on a GPU. See docs/fortran.md.
!
! Compile this file with your program, and link with -lgpuclient. An array's axes are in reverse for
! every other client, so a(i, j) is their a[j-1, i-1], and nothing is transposed.
module gpuclient
    use, intrinsic :: iso_c_binding, only: c_associated, c_bool, c_char, c_double, c_f_pointer, &
        c_float, c_funptr, c_int, c_int8_t, c_int16_t, c_int32_t, c_int64_t, c_loc, c_null_char, &
        c_null_funptr, c_null_ptr, c_ptr, c_size_t, c_sizeof
    implicit none (type, external)
    private
    public :: gpuc_connection, gpuc_binding, gpuc_bind

    !> The values of `stat`, as in gpuclient.h.
    integer, parameter, public :: gpuc_ok = 0, gpuc_e_invalid = 1, gpuc_e_not_found = 2, &
        gpuc_e_exists = 3, gpuc_e_denied = 4, gpuc_e_range = 5, gpuc_e_limit = 6, &
        gpuc_e_quota = 7, gpuc_e_no_memory = 8, gpuc_e_version = 9, gpuc_e_changed = 10, &
        gpuc_e_torn = 11, gpuc_e_lost = 12, gpuc_e_syntax = 13, gpuc_e_type = 14, &
        gpuc_e_unsupported = 15, gpuc_e_timeout = 16, gpuc_e_device = 17, &
        gpuc_e_unavailable = 18, gpuc_e_protocol = 19, gpuc_e_disconnected = 20, &
        gpuc_e_outcome_unknown = 21, gpuc_e_io = 22, gpuc_e_format = 23, gpuc_e_pending = 24, &
        gpuc_e_cancelled = 25

    !> Each procedure ends with the optional `stat` and `errmsg`, as `allocate` does. With no
    !> `stat`, a failure stops the program.
    type :: gpuc_connection
        private
        type(c_ptr) :: conn = c_null_ptr
    contains
        private
        procedure, public :: connect, close => close_connection, eval, wait => wait_for_version
        procedure, public :: shape => get_shape, remove
        procedure :: put_bool, put_i8, put_i16, put_i32, put_i64, put_f32, put_f64
        generic, public :: put => put_bool, put_i8, put_i16, put_i32, put_i64, put_f32, put_f64
        procedure :: append_bool, append_i8, append_i16, append_i32, append_i64, append_f32, &
            append_f64
        generic, public :: append => append_bool, append_i8, append_i16, append_i32, append_i64, &
            append_f32, append_f64
        procedure :: get_bool, get_i8, get_i16, get_i32, get_i64, get_f32, get_f64
        generic, public :: get => get_bool, get_i8, get_i16, get_i32, get_i64, get_f32, get_f64
    end type gpuc_connection

    !> What an identifier of a program stands for. Make one with gpuc_bind.
    type :: gpuc_binding
        private
        character(kind=c_char, len=512) :: ident = c_null_char, name = c_null_char
        integer(c_int) :: kind = 0
        integer(c_int64_t) :: integer = 0
        real(c_double) :: real = 0
    end type gpuc_binding

    !> gpuc_bind("x", "run/field") for a vector, and gpuc_bind("k", 2.5) for a number.
    interface gpuc_bind
        module procedure bind_vector, bind_i32, bind_i64, bind_f32, bind_f64
    end interface gpuc_bind

    ! The rest mirrors gpuclient.h. A struct that grows at its end is given as far as it is used.

    integer(c_int), parameter :: bool = 1, i8 = 2, i16 = 3, i32 = 4, i64 = 5, f32 = 12, f64 = 13
    integer(c_int), parameter :: method_put = 2, method_append = 3, method_rm = 7, &
        method_stat = 11, method_wait = 15, method_eval = 16
    integer(c_int), parameter :: kind_vector = 0, kind_int = 2, kind_float = 4, io_memory = 1
    integer, parameter :: max_dims = 8

    type, bind(c) :: c_type
        integer(c_int) :: dtype = 0, ndim = 0
        integer(c_int64_t) :: shape(max_dims) = 0
        type(c_ptr) :: record = c_null_ptr
    end type c_type

    type, bind(c) :: c_options
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: socket_path = c_null_ptr
        integer(c_int32_t) :: timeout_ms = 0, reconnect_ms = 0, staging_threads = 0, flags = 0
        type(c_ptr) :: gpu = c_null_ptr
    end type c_options

    type, bind(c) :: c_io
        integer(c_int) :: kind = 0, fd = 0
        integer(c_int64_t) :: offset_bytes = 0, size_bytes = 0
        type(c_ptr) :: context = c_null_ptr
        type(c_funptr) :: callback = c_null_funptr
    end type c_io

    type, bind(c) :: c_binding
        type(c_ptr) :: ident = c_null_ptr
        integer(c_int) :: kind = 0
        integer(c_int64_t) :: integer = 0
        real(c_double) :: real = 0
        type(c_ptr) :: type = c_null_ptr, data = c_null_ptr
        integer(c_int64_t) :: if_version = 0
    end type c_binding

    type, bind(c) :: c_request
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: method = 0, flags = 0
        type(c_ptr) :: name = c_null_ptr
        integer(c_int64_t) :: if_version = 0
        type(c_ptr) :: type = c_null_ptr
        type(c_io) :: io = c_io()
        integer(c_int64_t) :: offset_bytes = 0, capacity = 0, length = 0, version = 0
        type(c_ptr) :: to = c_null_ptr, group = c_null_ptr
        integer(c_int32_t) :: mode = 0, limit = 0
        type(c_ptr) :: prefix = c_null_ptr, after = c_null_ptr
        type(c_ptr) :: program = c_null_ptr, bindings = c_null_ptr
        integer(c_size_t) :: n_bindings = 0
        type(c_ptr) :: requests = c_null_ptr
        integer(c_size_t) :: n_requests = 0
        type(c_ptr) :: value = c_null_ptr, mapping = c_null_ptr
        type(c_funptr) :: progress = c_null_funptr
        type(c_ptr) :: tag = c_null_ptr
        integer(c_int64_t) :: timeout_ms = 0, id = 0, ttl_ms = 0, unused_ms = 0, keep = 0
    end type c_request

    type, bind(c) :: c_info
        type(c_ptr) :: name = c_null_ptr
        type(c_type) :: type = c_type()
        integer(c_int64_t) :: size_bytes = 0, capacity = 0, version = 0
    end type c_info

    type, bind(c) :: c_result
        integer(c_int) :: status = 0
        type(c_ptr) :: message = c_null_ptr, tag = c_null_ptr, info = c_null_ptr
    end type c_result

    interface
        integer(c_int) function gpuc_connect(options, conn) bind(c)
            import :: c_int, c_options, c_ptr
            implicit none (type, external)
            type(c_options), intent(in) :: options
            type(c_ptr), intent(out) :: conn
        end function gpuc_connect

        subroutine gpuc_close(conn) bind(c)
            import :: c_ptr
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: conn
        end subroutine gpuc_close

        type(c_ptr) function gpuc_message(conn) bind(c)
            import :: c_ptr
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: conn
        end function gpuc_message

        integer(c_int) function gpuc_call(conn, request, answer) bind(c)
            import :: c_int, c_ptr, c_request
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: conn
            type(c_request), intent(in) :: request
            type(c_ptr), intent(out) :: answer
        end function gpuc_call

        subroutine gpuc_result_free(answer) bind(c)
            import :: c_ptr
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: answer
        end subroutine gpuc_result_free

        integer(c_int) function gpuc_get_typed(conn, name, wanted, elements) bind(c)
            import :: c_int, c_ptr, c_type
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: conn, name, elements
            type(c_type), intent(in) :: wanted
        end function gpuc_get_typed

        integer(c_int64_t) function gpuc_type_bytes(whole) bind(c)
            import :: c_int64_t, c_type
            implicit none (type, external)
            type(c_type), intent(in) :: whole
        end function gpuc_type_bytes

        integer(c_size_t) function strlen(text) bind(c)
            import :: c_ptr, c_size_t
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: text
        end function strlen
    end interface

contains

    subroutine report(status, message, stat, errmsg)
        integer, intent(in) :: status
        character(len=*), intent(in) :: message
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        if (present(stat)) stat = status
        if (status == gpuc_ok) return
        if (present(errmsg)) errmsg = message
        if (.not. present(stat)) error stop "gpuclient: " // message
    end subroutine report

    !> Report the outcome of a call of the library.
    subroutine conclude(self, status, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(kind=c_char), pointer :: letters(:)

        if (status == gpuc_ok) then
            call report(status, "", stat, errmsg)
        else if (.not. c_associated(self%conn)) then
            call report(status, "there is no connection", stat, errmsg)
        else
            call c_f_pointer(gpuc_message(self%conn), letters, [strlen(gpuc_message(self%conn))])
            call report(status, transfer(letters, repeat(" ", size(letters))), stat, errmsg)
        end if
    end subroutine conclude

    !> Run a request on a named vector. If it succeeds, `info` describes that.
    subroutine run(self, name, request, info, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in), optional :: name
        type(c_request), value, intent(in) :: request
        type(c_info), intent(inout), optional :: info
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: c_name
        type(c_request) :: whole
        type(c_ptr) :: answer
        type(c_result), pointer :: fields
        type(c_info), pointer :: given
        integer(c_int) :: status

        whole = request
        whole%struct_size = c_sizeof(whole)
        if (present(name)) then
            c_name = trim(name) // c_null_char
            whole%name = c_loc(c_name)
        end if
        status = gpuc_e_disconnected
        answer = c_null_ptr
        if (c_associated(self%conn)) status = gpuc_call(self%conn, whole, answer)
        if (status == gpuc_ok .and. present(info)) then
            call c_f_pointer(answer, fields)
            call c_f_pointer(fields%info, given)
            info = given
        end if
        call conclude(self, status, stat, errmsg)
        call gpuc_result_free(answer)
    end subroutine run

    !> With no `socket`, it finds the daemon as gpuctl does.
    subroutine connect(self, socket, timeout_ms, gpu, stat, errmsg)
        class(gpuc_connection), intent(inout) :: self
        character(len=*), intent(in), optional :: socket, gpu
        integer, intent(in), optional :: timeout_ms
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: path, card
        type(c_options) :: options
        integer(c_int) :: status

        call self%close()
        options%struct_size = c_sizeof(options)
        if (present(timeout_ms)) options%timeout_ms = timeout_ms
        if (present(socket)) then
            path = trim(socket) // c_null_char
            options%socket_path = c_loc(path)
        end if
        if (present(gpu)) then
            card = trim(gpu) // c_null_char
            options%gpu = c_loc(card)
        end if
        status = gpuc_connect(options, self%conn)
        call conclude(self, status, stat, errmsg)
        if (status /= gpuc_ok) call self%close()
    end subroutine connect

    subroutine close_connection(self)
        class(gpuc_connection), intent(inout) :: self

        call gpuc_close(self%conn)
        self%conn = c_null_ptr
    end subroutine close_connection

    !> Run a program of docs/transforms.md. Assign what you want of it, and `get` that.
    subroutine eval(self, program, bindings, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: program
        type(gpuc_binding), intent(in), optional, target :: bindings(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: text
        type(c_binding), allocatable, target :: raws(:)
        type(c_request) :: request
        integer :: i

        text = trim(program) // c_null_char
        request = c_request(method=method_eval, program=c_loc(text))
        if (present(bindings)) request%n_bindings = size(bindings)
        allocate (raws(request%n_bindings))
        do i = 1, size(raws)
            raws(i) = c_binding(c_loc(bindings(i)%ident), bindings(i)%kind, bindings(i)%integer, &
                                bindings(i)%real)
            if (raws(i)%kind == kind_vector) raws(i)%data = c_loc(bindings(i)%name)
        end do
        if (size(raws) > 0) request%bindings = c_loc(raws)
        call run(self, request=request, stat=stat, errmsg=errmsg)
    end subroutine eval

    !> Block until the vector has a later version than `version`, and set that. Start with 0.
    subroutine wait_for_version(self, name, version, timeout_ms, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(inout) :: version
        integer, intent(in), optional :: timeout_ms
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_request) :: request
        type(c_info) :: info

        request = c_request(method=method_wait, version=version)
        if (present(timeout_ms)) request%timeout_ms = max(timeout_ms, 1)
        info%version = version
        call run(self, name, request, info, stat, errmsg)
        version = info%version
    end subroutine wait_for_version

    !> The lengths that an array needs for `get`, in Fortran's order.
    subroutine get_shape(self, name, lengths, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int64_t), allocatable, intent(out) :: lengths(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_info) :: info

        call run(self, name, c_request(method=method_stat), info, stat, errmsg)
        lengths = info%type%shape(info%type%ndim:1:-1)
    end subroutine get_shape

    subroutine remove(self, name, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call run(self, name, c_request(method=method_rm), stat=stat, errmsg=errmsg)
    end subroutine remove

    !> The library refuses a type with more axes than it has room for.
    pure type(c_type) function reversed(dtype, lengths)
        integer(c_int), intent(in) :: dtype
        integer(c_int64_t), intent(in) :: lengths(:)

        reversed = c_type(dtype, size(lengths))
        if (size(lengths) <= max_dims) reversed%shape(size(lengths):1:-1) = lengths
    end function reversed

    !> For put and append. `lengths` is in Fortran's order.
    subroutine send(self, method, name, dtype, lengths, elements, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        integer(c_int), intent(in) :: method, dtype
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(in) :: lengths(:)
        type(c_ptr), intent(in) :: elements
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_type), target :: whole
        type(c_request) :: request

        whole = reversed(dtype, lengths)
        if (present(one_row)) then
            if (one_row) whole = reversed(dtype, [lengths, 1_c_int64_t])
        end if
        request = c_request(method=method, type=c_loc(whole), &
                            io=c_io(io_memory, -1, 0, gpuc_type_bytes(whole), elements))
        if (present(keep)) request%keep = keep
        call run(self, name, request, stat=stat, errmsg=errmsg)
    end subroutine send

    subroutine fetch(self, name, dtype, lengths, elements, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int), intent(in) :: dtype
        integer(c_int64_t), intent(in) :: lengths(:)
        type(c_ptr), intent(in) :: elements
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: c_name
        integer(c_int) :: status

        c_name = trim(name) // c_null_char
        status = gpuc_e_disconnected
        if (c_associated(self%conn)) then
            status = gpuc_get_typed(self%conn, c_loc(c_name), reversed(dtype, lengths), elements)
        end if
        call conclude(self, status, stat, errmsg)
    end subroutine fetch

    !> What is cut off here is too long for the daemon either way.
    pure function terminated(text)
        character(len=*), intent(in) :: text
        character(kind=c_char, len=512) :: terminated

        terminated = text(:min(len_trim(text), len(terminated) - 1)) // c_null_char
    end function terminated

    pure type(gpuc_binding) function bind_vector(ident, name)
        character(len=*), intent(in) :: ident, name

        bind_vector = gpuc_binding(terminated(ident), terminated(name), kind_vector)
    end function bind_vector

    pure type(gpuc_binding) function bind_i32(ident, number)
        character(len=*), intent(in) :: ident
        integer(c_int32_t), intent(in) :: number

        bind_i32 = gpuc_binding(terminated(ident), kind=kind_int, integer=number)
    end function bind_i32

    pure type(gpuc_binding) function bind_i64(ident, number)
        character(len=*), intent(in) :: ident
        integer(c_int64_t), intent(in) :: number

        bind_i64 = gpuc_binding(terminated(ident), kind=kind_int, integer=number)
    end function bind_i64

    pure type(gpuc_binding) function bind_f32(ident, number)
        character(len=*), intent(in) :: ident
        real(c_float), intent(in) :: number

        bind_f32 = gpuc_binding(terminated(ident), kind=kind_float, real=number)
    end function bind_f32

    pure type(gpuc_binding) function bind_f64(ident, number)
        character(len=*), intent(in) :: ident
        real(c_double), intent(in) :: number

        bind_f64 = gpuc_binding(terminated(ident), kind=kind_float, real=number)
    end function bind_f64

    ! put, append and get for each kind, at any rank.

    subroutine put_bool(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        logical(c_bool), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, bool, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_bool

    subroutine put_i8(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int8_t), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, i8, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_i8

    subroutine put_i16(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int16_t), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, i16, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_i16

    subroutine put_i32(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int32_t), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, i32, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_i32

    subroutine put_i64(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, i64, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_i64

    subroutine put_f32(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_float), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, f32, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_f32

    subroutine put_f64(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_double), intent(in), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_put, name, f64, shape(a, c_int64_t), c_loc(a), &
                  stat=stat, errmsg=errmsg)
    end subroutine put_f64

    subroutine append_bool(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        logical(c_bool), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, bool, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_bool

    subroutine append_i8(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int8_t), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, i8, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_i8

    subroutine append_i16(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int16_t), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, i16, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_i16

    subroutine append_i32(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int32_t), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, i32, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_i32

    subroutine append_i64(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, i64, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_i64

    subroutine append_f32(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_float), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, f32, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_f32

    subroutine append_f64(self, name, a, one_row, keep, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_double), intent(in), contiguous, target :: a(..)
        logical, intent(in), optional :: one_row
        integer, intent(in), optional :: keep
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call send(self, method_append, name, f64, shape(a, c_int64_t), c_loc(a), &
                  one_row, keep, stat, errmsg)
    end subroutine append_f64

    subroutine get_bool(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        logical(c_bool), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, bool, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_bool

    subroutine get_i8(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int8_t), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, i8, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_i8

    subroutine get_i16(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int16_t), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, i16, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_i16

    subroutine get_i32(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int32_t), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, i32, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_i32

    subroutine get_i64(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, i64, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_i64

    subroutine get_f32(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_float), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, f32, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_f32

    subroutine get_f64(self, name, a, stat, errmsg)
        class(gpuc_connection), intent(in) :: self
        character(len=*), intent(in) :: name
        real(c_double), intent(inout), contiguous, target :: a(..)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call fetch(self, name, f64, shape(a, c_int64_t), c_loc(a), stat, errmsg)
    end subroutine get_f64
end module gpuclient
