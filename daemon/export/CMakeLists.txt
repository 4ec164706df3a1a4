kheat_layer(export USES kheat_query Boost::headers PRIVATE kheat_base kheat_fold nlohmann_json::nlohmann_json)

set(page ${PROJECT_SOURCE_DIR}/web)

# join_page(VARIABLE CONNECT SCRIPT...): web/page.html, with its style and these scripts in this
# order. CONNECT is where it may fetch from.
function(join_page variable connect)
  set(script "")
  foreach(name ${ARGN})
    file(READ ${page}/${name}.js part)
    string(APPEND script "${part}\n")
  endforeach()
  file(READ ${page}/style.css style)
  file(READ ${page}/page.html html)
  foreach(part connect style script)
    string(REPLACE "@${part}@" "${${part}}" html "${html}")
  endforeach()
  set(${variable} "${html}" PARENT_SCOPE)
endfunction()

set(scripts data text colours state address search weights widgets why finding summary limits lanes
  marks timeline flame trees callers code page)
join_page(report "'none'" ${scripts} report)
string(FIND "${report}" "@data@" data_at)
string(SUBSTRING "${report}" 0 ${data_at} page_before_data)
math(EXPR data_at "${data_at} + 6")
string(SUBSTRING "${report}" ${data_at} -1 page_after_data)
join_page(served_page "'self'" ${scripts} browse/requests browse/toolbar browse/main)
string(REPLACE "@data@" "" served_page "${served_page}")
file(READ ${page}/svg/flame.js flame_script)
configure_file(html/page.cpp.in page.cpp @ONLY)
target_sources(kheat_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)

file(GLOB_RECURSE page_files ${page}/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
