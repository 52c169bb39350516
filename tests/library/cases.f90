! The Fortran module against a daemon. It prints nothing, until its last call stops it.
program cases
    use, intrinsic :: iso_c_binding, only: c_bool
    use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64
    use gpuclient, only: gpuc_connection, gpuc_bind, gpuc_ok, gpuc_e_disconnected, &
        gpuc_e_invalid, gpuc_e_not_found, gpuc_e_timeout, gpuc_e_type
    implicit none (type, external)
    type(gpuc_connection) :: gpu
    character(len=200) :: message
    character(len=20), parameter :: padded = "m"
    integer(int32) :: m(3, 2), turned(2, 3), deep(1, 1, 1, 1, 1, 1, 1, 1, 1)
    integer(int64) :: version
    integer(int64), allocatable :: lengths(:)
    real(real32) :: wrong(3, 2), none(0)
    real(real64) :: total
    integer :: stat

    call gpu%put("x", 1, stat=stat, errmsg=message)
    call check(stat /= gpuc_ok .and. message == "there is no connection", "before connect")
    call gpu%connect("./none.sock", stat=stat, errmsg=message)
    call check(stat == gpuc_e_disconnected .and. index(message, "none.sock") > 0, "no daemon")
    call gpu%connect(gpu="7", stat=stat, errmsg=message)
    call check(stat == gpuc_e_disconnected .and. index(message, "/7.sock") > 0, "another GPU")
    call gpu%connect()

    m = reshape([1, 2, 3, 4, 5, 6], shape(m))
    call gpu%put(padded, m)
    call gpu%put("section", m(1::2, :))
    call gpu%put("none", none)
    call gpu%get("none", none)
    call gpu%put("bool", [.true._c_bool, .false._c_bool])
    call gpu%append("i8", [-1_int8])
    call gpu%append("i8", 2_int8)
    call gpu%put("i16", -3_int16)
    call gpu%put("i64", [huge(1_int64)])
    call gpu%shape("m", lengths)
    call check(all(lengths == [3, 2]), "shape")

    call gpu%get("m", wrong, stat, message)
    call check(stat == gpuc_e_type .and. index(message, "i32[2, 3]") > 0, "another kind")
    call gpu%get("m", turned, stat)
    call check(stat == gpuc_e_type, "another shape")
    call gpu%put("deep", deep, stat)
    call check(stat /= gpuc_ok, "nine axes")
    call gpu%eval("y = 1", [gpuc_bind("", 1)], stat)
    call check(stat == gpuc_e_invalid, "no identifier")

    version = 0
    call gpu%wait("m", version)
    call gpu%wait("m", version, timeout_ms=20, stat=stat)
    call check(stat == gpuc_e_timeout .and. version > 0, "wait")
    call gpu%eval("m = m * 2")
    call gpu%wait("m", version, timeout_ms=20000)
    call gpu%get("m", m)
    call check(m(3, 1) == 6, "get")

    call gpu%eval("t = x[1, 0] * k", [gpuc_bind("x", padded), gpuc_bind("k", 0.25_real64)])
    call gpu%get("t", total)
    call check(nint(total) == 2, "bindings")
    call gpu%remove("t")
    call gpu%shape("t", lengths, stat)
    call check(stat == gpuc_e_not_found, "remove")
    call gpu%remove("the last")

contains

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(len=*), intent(in) :: what

        if (.not. holds) error stop what // " does not hold"
    end subroutine check
end program cases
