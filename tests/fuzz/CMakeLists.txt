# gpustage_fuzzer(NAME LIBRARY...) builds fuzz_NAME.c.
gpustage_fuzzer(npy gpuclient_objects)
gpustage_fuzzer(safetensors gpuclient_objects)
gpustage_fuzzer(text gpuclient_objects)
gpustage_fuzzer(program plan_rig)
gpustage_fuzzer(wire server)
gpustage_fuzzer(catalog store)
gpustage_fuzzer(manifest store)
gpustage_fuzzer(rings server)
