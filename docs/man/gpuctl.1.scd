gpuctl(1)

# NAME

gpuctl - upload, transform and read back named vectors on a GPU

# DESCRIPTION

@HELP@

A _FILE_ of *-* is standard input or output. Options are spelled in full, and may
stand before or after the command. A name that starts with a dash goes after *--*.

# COMMANDS

@COMMANDS@
# ENVIRONMENT

*GPUSTAGE_SOCKET*
	The daemon's socket. Without it, _$XDG_RUNTIME_DIR/gpustage/0.sock_ if that
	folder exists, else _/run/gpustage/0.sock_.

*GPUSTAGE_GPU*
	As *--gpu*, unless that or *--socket* is given.

*TMPDIR*
	Where text, Fortran-order arrays and some pipes are spooled on their way up.
	Without it, _/var/tmp_.

# SEE ALSO

*gpustaged*(8), and _gpuctl.md_, _files.md_ and _transforms.md_ in
_/usr/share/doc/gpustage_.
