kheat_layer(process USES kheat_base)
add_subdirectory(sandbox)
