gpustaged(8)

# NAME

gpustaged - keep named vectors on a GPU, and serve them on a Unix socket

# DESCRIPTION

@HELP@

# SERVICE

There is one instance for each GPU. To serve GPU 0, and let a user in:

```
systemctl enable --now gpustaged@0.socket
usermod -aG gpustage USER
```

Vectors survive a crash, an upgrade and *systemctl restart*. Only the durable
ones survive a stop, a GPU reset or a reboot. A suspend can damage
vectors unless the driver is set to preserve video memory; *gpuctl doctor* checks.

# FILES

_/etc/default/gpustaged_, _/etc/default/gpustaged-N_
	The service's options, for every GPU and for GPU _N_.

_/var/lib/gpustage/N_
	The durable vectors of GPU _N_.

_/run/gpustage/N.sock_
	The socket of GPU _N_, open to the group *gpustage*.

# SEE ALSO

*gpuctl*(1), and _operations.md_ in _/usr/share/doc/gpustage_.
