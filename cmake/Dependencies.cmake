# Every tool and library that the build uses. Their oldest versions are in packages/minimum.txt.

include(Minimum)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  kheat_require(GCC VERSION "${CMAKE_CXX_COMPILER_VERSION}")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  kheat_require(Clang VERSION "${CMAKE_CXX_COMPILER_VERSION}")
endif()

find_program(KHEAT_CLANG NAMES clang clang-19 clang-16 clang-15 clang-14)
execute_process(COMMAND ${KHEAT_CLANG} -dumpversion
  OUTPUT_VARIABLE clang_version OUTPUT_STRIP_TRAILING_WHITESPACE)
kheat_require(Clang clang_version VERSION "${clang_version}" HINT "it compiles the BPF programs")

# Ubuntu's bpftool is a script that fails unless the running kernel's tools are installed. The one
# in any other kernel's tools will do, since the build only links objects and makes skeletons.
function(kheat_find_bpftool)
  file(GLOB kernel_tools /usr/lib/linux-tools/*/bpftool)
  list(SORT kernel_tools COMPARE NATURAL ORDER DESCENDING)
  find_program(usual_bpftool bpftool PATHS /usr/sbin /sbin NO_CACHE)
  set(chosen KHEAT_BPFTOOL-NOTFOUND)
  foreach(candidate ${KHEAT_BPFTOOL} ${usual_bpftool} ${kernel_tools})
    execute_process(COMMAND ${candidate} gen help OUTPUT_VARIABLE help ERROR_VARIABLE help)
    if(help MATCHES "gen object")
      set(chosen ${candidate})
      break()
    endif()
  endforeach()
  set(KHEAT_BPFTOOL ${chosen} CACHE FILEPATH "A bpftool that has `gen object`" FORCE)
endfunction()
kheat_find_bpftool()
kheat_require(bpftool KHEAT_BPFTOOL HINT "it must have `gen object`. Ubuntu's is in linux-tools-generic")

find_package(Threads REQUIRED)

# kheat_package(NAME PACKAGE [find_package's options...])
macro(kheat_package name package)
  find_package(${package} QUIET ${ARGN})
  kheat_require(${name} ${package}_FOUND VERSION "${${package}_VERSION}")
endmacro()

kheat_package(pkg-config PkgConfig)
kheat_package(fmt fmt)
kheat_package(spdlog spdlog)
kheat_package(nlohmann-json nlohmann_json)
kheat_package(CLI11 CLI11)
kheat_package(zlib ZLIB)
kheat_package(SQLite SQLite3)
kheat_package(toml++ tomlplusplus)

# Before CMake 4.0, FindCURL has its own name for the version.
find_package(CURL QUIET)
set(curl_version ${CURL_VERSION} ${CURL_VERSION_STRING} "0")
list(GET curl_version 0 curl_version)
kheat_require(curl CURL_FOUND VERSION ${curl_version})

# Static, because Boost's soname changes with each release and the package would depend on it.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost QUIET CONFIG OPTIONAL_COMPONENTS url)
if(Boost_FOUND AND NOT TARGET Boost::url)
  # Some distributions ship no archives of Boost, or ship them apart.
  set(Boost_USE_STATIC_LIBS OFF)
  find_package(Boost QUIET CONFIG OPTIONAL_COMPONENTS url)
endif()
if(TARGET Boost::url)
  set(boost_has_url TRUE)
endif()
kheat_require(Boost boost_has_url VERSION "${Boost_VERSION}" HINT "with its URL library")

# From version 22 protobuf needs Abseil, which only its own CMake files link. Debian's has none.
find_package(Protobuf QUIET CONFIG)
if(NOT Protobuf_FOUND)
  find_package(Protobuf QUIET MODULE)
endif()
if(TARGET protobuf::protoc)
  set(protobuf_has_compiler TRUE)
endif()
kheat_require(protobuf Protobuf_FOUND protobuf_has_compiler VERSION "${Protobuf_VERSION}" HINT "with protoc")
if(TARGET protobuf::libprotobuf AND TARGET absl::log_globals)
  # kheatd sets what protobuf may log.
  target_link_libraries(protobuf::libprotobuf INTERFACE absl::log_globals)
endif()

# kheat_module(NAME PREFIX MODULE...): makes PkgConfig::PREFIX. The first module has the version.
macro(kheat_module name prefix first)
  pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${first} ${ARGN})
  kheat_require(${name} ${prefix}_FOUND VERSION "${${prefix}_VERSION}${${prefix}_${first}_VERSION}")
endmacro()

kheat_module(libbpf libbpf libbpf)
kheat_module(zstd zstd libzstd)
kheat_module(ncursesw ncursesw ncursesw)
kheat_module(libsystemd libsystemd libsystemd)
kheat_module(libseccomp libseccomp libseccomp)
kheat_module(elfutils elfutils libelf libdw)
kheat_module(liblzma lzma liblzma)

# Debian keeps the header in a folder of its own, and Red Hat does not.
find_path(KHEAT_IBERTY_HEADERS NAMES libiberty/demangle.h demangle.h)
find_library(KHEAT_IBERTY iberty)
kheat_require(libiberty KHEAT_IBERTY KHEAT_IBERTY_HEADERS HINT "it is a part of binutils")

# Only its headers: the library is loaded when it is needed.
find_path(KHEAT_CAPSTONE capstone/capstone.h)
if(KHEAT_CAPSTONE)
  file(STRINGS ${KHEAT_CAPSTONE}/capstone/capstone.h capstone_version REGEX "^#define CS_API_M(AJ|IN)OR ")
  string(REGEX MATCHALL "[0-9]+" capstone_version "${capstone_version}")
  list(JOIN capstone_version . capstone_version)
endif()
kheat_require(Capstone KHEAT_CAPSTONE VERSION "${capstone_version}")

kheat_stop_if_unmet()

# CMake 4.3 has renamed this target, and the versions before it know only this name.
set_property(TARGET SQLite::SQLite3 PROPERTY DEPRECATION "")

add_library(capstone INTERFACE)
target_include_directories(capstone SYSTEM INTERFACE ${KHEAT_CAPSTONE})
target_include_directories(kheat_options SYSTEM INTERFACE ${KHEAT_IBERTY_HEADERS})
