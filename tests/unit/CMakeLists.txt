# gpustage_unit_test(NAME LIBRARY...) builds test_NAME.c.
gpustage_unit_test(fd_store service)
