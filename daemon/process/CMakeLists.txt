kheat_layer(process USES kheat_base)
target_compile_definitions(kheat_process PRIVATE KHEAT_LIBEXEC="${KHEAT_LIBEXEC}")
add_subdirectory(sandbox)
