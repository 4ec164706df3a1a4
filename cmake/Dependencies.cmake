# Every library that the programs use.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Protobuf REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CURL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf>=1.0)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libelf libdw>=0.188)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
find_library(KHEAT_IBERTY iberty REQUIRED)

# Only its headers: the library is loaded when it is needed.
find_path(KHEAT_CAPSTONE capstone/capstone.h REQUIRED)
add_library(capstone INTERFACE)
target_include_directories(capstone SYSTEM INTERFACE ${KHEAT_CAPSTONE})

# Static, because Boost's soname changes with each release and the package would depend on it.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
