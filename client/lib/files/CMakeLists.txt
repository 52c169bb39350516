target_sources(
  gpuclient_objects
  PRIVATE array.c cells.c columns.c document.c file.c input.c layout.c literal.c load.c notation.c
          npy.c number.c output.c path.c reorder.c safetensors.c save.c table_read.c table_write.c
          vector.c)
