target_link_libraries(kernel_test PRIVATE lib::bpf)
