# Holds tools and libraries to packages/minimum.txt, and reports all that fall short in one error.

set(KHEAT_MINIMUM_LIST ${CMAKE_CURRENT_LIST_DIR}/../packages/minimum.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${KHEAT_MINIMUM_LIST})

# kheat_require(NAME [VARIABLE...] [VERSION version] [HINT text])
#
# NAME is as in the list. It counts as found if every variable is true.
function(kheat_require name)
  cmake_parse_arguments(found "" "VERSION;HINT" "" ${ARGN})
  string(REPLACE "+" "\\+" pattern ${name})
  file(STRINGS ${KHEAT_MINIMUM_LIST} wanted REGEX "^${pattern}( |$)")
  if(NOT wanted)
    message(FATAL_ERROR "packages/minimum.txt does not list ${name}")
  endif()
  set(problem "")
  if(wanted MATCHES " (.+)")
    string(APPEND wanted " or later")
    if(NOT "${found_VERSION}" VERSION_GREATER_EQUAL "${CMAKE_MATCH_1}")
      set(problem "${wanted} is needed, and this is ${found_VERSION}")
    endif()
  endif()
  foreach(variable ${found_UNPARSED_ARGUMENTS})
    if(NOT ${variable})
      set(problem "${wanted} is needed, and was not found")
    endif()
  endforeach()
  if(problem)
    if(found_HINT)
      string(APPEND problem " (${found_HINT})")
    endif()
    set_property(GLOBAL APPEND PROPERTY KHEAT_UNMET "${problem}")
  endif()
endfunction()

function(kheat_stop_if_unmet)
  get_property(unmet GLOBAL PROPERTY KHEAT_UNMET)
  if(unmet)
    list(JOIN unmet "\n        " causes)
    # CMake leaves lines that start with a space as they are.
    message(FATAL_ERROR " error: cannot build kheat with what is installed\n"
      " cause: ${causes}\n"
      " fix:   install these with their headers, or name their prefix in CMAKE_PREFIX_PATH.\n"
      "        ./dev build installs them on Debian and Ubuntu: see docs/building.md.")
  endif()
endfunction()
