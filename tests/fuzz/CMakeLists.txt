# gpustage_fuzzer(NAME LIBRARY...) builds fuzz_NAME.c.
