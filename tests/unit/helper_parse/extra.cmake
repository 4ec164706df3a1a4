file(GLOB native CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/arch/${KHEAT_ARCH}/*.cpp)
target_sources(helper_parse_test PRIVATE ${native})
target_link_libraries(helper_parse_test PRIVATE kheat_arch kheat_isa)
