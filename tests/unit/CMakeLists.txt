# FOLDER/*.cpp becomes build/tests/FOLDER_test, linked with kheat_FOLDER. FOLDER/extra.cmake, if
# there is one, can add to that target.

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(unit_tests)
file(GLOB suites CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(suite ${suites})
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${suite}_test ${sources})
  set_target_properties(${suite}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${suite}_test PRIVATE -O0)
  target_compile_definitions(${suite}_test PRIVATE
    KHEAT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures"
    KHEAT_WORKLOADS="${PROJECT_BINARY_DIR}/workloads")
  target_link_libraries(${suite}_test PRIVATE kheat_${suite} GTest::gmock GTest::gtest_main rapidcheck)
  add_dependencies(unit_tests ${suite}_test)
  add_test(NAME ${suite} COMMAND ${suite}_test)
  set_tests_properties(${suite} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]" TIMEOUT 300)
  file(GLOB extra CONFIGURE_DEPENDS ${suite}/extra.cmake)
  if(extra)
    include(${extra})
  endif()
endforeach()
