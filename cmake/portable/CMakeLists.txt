# Links Debian 12's libraries so that the programs need only what packaging/allowed.toml lists.

# The linter reads these sources in any build.
kheat_declare_layer(kheat_portable)
if(NOT KHEAT_PORTABLE)
  return()
endif()

# kheat_portable_library(NAME SYSTEM_LIBRARY LINKED...)
#
# Makes lib::NAME, which links LINKED in place of SYSTEM_LIBRARY. Sources are compiled as for the
# system's library, so both kinds of build share a compiler cache.
function(kheat_portable_library name system)
  add_library(lib::${name} INTERFACE IMPORTED GLOBAL)
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    get_target_property(value ${system} INTERFACE_${property})
    if(value)
      set_property(TARGET lib::${name} PROPERTY INTERFACE_${property} ${value})
    endif()
  endforeach()
  target_link_libraries(lib::${name} INTERFACE ${ARGN})
endfunction()

foreach(name bpf ncursesw protobuf tinfo)
  find_library(KHEAT_STATIC_${name} lib${name}.a REQUIRED)
endforeach()
kheat_portable_library(bpf PkgConfig::libbpf ${KHEAT_STATIC_bpf} elf ZLIB::ZLIB)
kheat_portable_library(ncurses PkgConfig::ncursesw ${KHEAT_STATIC_ncursesw} ${KHEAT_STATIC_tinfo})
kheat_portable_library(protobuf protobuf::libprotobuf ${KHEAT_STATIC_protobuf} Threads::Threads)

# Debian has no archive of these, but their headers hold all their code. Each is compiled once.
foreach(name fmt spdlog toml)
  add_library(portable_${name} STATIC ${name}.cpp)
  target_compile_options(portable_${name} PRIVATE
    $<TARGET_PROPERTY:kheat_options,INTERFACE_COMPILE_OPTIONS>)
endforeach()
kheat_portable_library(fmt fmt::fmt portable_fmt)
kheat_portable_library(spdlog spdlog::spdlog portable_spdlog lib::fmt Threads::Threads)
kheat_portable_library(toml tomlplusplus::tomlplusplus portable_toml)
target_link_libraries(portable_spdlog PRIVATE lib::fmt)
# These run at start and for each line of the log, so the time to compile them matters more.
target_compile_options(portable_spdlog PRIVATE -O1)
target_compile_options(portable_toml PRIVATE -O1)

# Debian's libcurl gives its functions a version that Red Hat's lacks. Linking against a library of
# the same name without versions makes a program that takes either. That library is never loaded.
add_library(portable_curl SHARED curl_names.c)
set_target_properties(portable_curl PROPERTIES OUTPUT_NAME curl SOVERSION 4)
kheat_portable_library(curl CURL::libcurl portable_curl)

# An object comes before every archive in a link, so libiberty's own table is left out.
add_library(portable_iberty OBJECT character_classes.cpp)
add_library(lib::iberty INTERFACE IMPORTED GLOBAL)
target_link_libraries(lib::iberty INTERFACE
  portable_iberty $<TARGET_OBJECTS:portable_iberty> ${KHEAT_IBERTY})

add_library(portable_runtime STATIC newer_functions.cpp)
target_link_libraries(kheat_options INTERFACE portable_runtime)

# Distributions differ in Capstone's major version, so it goes beside kheat-helper.
find_library(KHEAT_SHARED_capstone libcapstone.so REQUIRED)
file(REAL_PATH ${KHEAT_SHARED_capstone} capstone)
cmake_path(GET capstone FILENAME soname)
configure_file(${capstone} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${soname} COPYONLY)
install(FILES ${capstone} DESTINATION ${KHEAT_LIBEXEC})
