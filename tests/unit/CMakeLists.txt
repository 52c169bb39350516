# gpustage_unit_test(NAME LIBRARY...) builds test_NAME.c.
