file(GLOB native CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${KHEAT_ARCH}/*.cpp)
target_sources(arch_test PRIVATE ${native})
target_link_libraries(arch_test PRIVATE kheat_base)
