# Language level, warnings, hardening and sanitizers for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "Sources in one unit; 0 for a whole target")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(KHEAT_WERROR)
  add_compile_options(-Werror)
endif()

# What kheat's own libraries and programs get, and test workloads do not.
add_library(kheat_options INTERFACE)
target_include_directories(kheat_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(kheat_options INTERFACE
  -fno-omit-frame-pointer -fstack-protector-strong -ffunction-sections -fdata-sections)
target_link_options(kheat_options INTERFACE -Wl,--gc-sections,--as-needed,-z,relro,-z,now)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps and unset values inside std::string and std::optional that are not there.
  target_compile_options(kheat_options INTERFACE -Wno-restrict -Wno-maybe-uninitialized)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
  # GCC takes a source file that a unit includes for a header, where this would be a fault.
  target_compile_options(kheat_options INTERFACE -Wno-subobject-linkage)
endif()
if(KHEAT_SANITIZE)
  target_compile_options(kheat_options INTERFACE
    -fsanitize=${KHEAT_SANITIZE} -fno-sanitize-recover=all)
  target_compile_definitions(kheat_options INTERFACE _GLIBCXX_ASSERTIONS KHEAT_SANITIZED)
  target_link_options(kheat_options INTERFACE -fsanitize=${KHEAT_SANITIZE})
endif()
if(KHEAT_SANITIZE STREQUAL "thread")
  # That macro adds fields to protobuf's maps, which the installed library does not have. The
  # standard library must still know of the sanitizer.
  target_compile_options(kheat_options INTERFACE -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()

# With relative paths, every checkout on a machine shares one cache.
find_program(KHEAT_CCACHE ccache)
if(KHEAT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${KHEAT_CCACHE})
endif()
