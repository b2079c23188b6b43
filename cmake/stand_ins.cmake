# Builds wire-identical stand-ins for the message packages in msg/third_party that are missing, and
# installs them beside this package. dvs_msgs has no binary release on any distribution.
option(HMNET_ALL_STAND_INS "Build every stand-in, even where its package is found" OFF)
include(ExternalProject)

string(REPLACE ";" "|" prefixes "${CMAKE_PREFIX_PATH}")
foreach(package dvs_msgs event_camera_msgs vision_msgs)
  if(NOT HMNET_ALL_STAND_INS)
    find_package(${package} QUIET)
  endif()
  if(${package}_FOUND)
    continue()
  endif()

  set(root "${CMAKE_CURRENT_BINARY_DIR}/stand_ins/${package}")
  file(COPY "msg/third_party/${package}/" DESTINATION "${root}/source/msg")
  configure_file(cmake/stand_in/CMakeLists.txt.in "${root}/source/CMakeLists.txt" @ONLY)
  configure_file(cmake/stand_in/package.xml.in "${root}/source/package.xml" @ONLY)
  ExternalProject_Add(stand_in_${package}
    PREFIX "${root}"
    SOURCE_DIR "${root}/source"
    LIST_SEPARATOR "|"
    CMAKE_ARGS -Wno-dev -DBUILD_TESTING=OFF
      "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}"
      "-DCMAKE_INSTALL_PREFIX=${root}/stage"
      "-DCMAKE_PREFIX_PATH=${prefixes}"
      "-DCMAKE_PROJECT_INCLUDE=${CMAKE_PROJECT_INCLUDE}"
      "-DPYTHON_INSTALL_DIR=${PYTHON_INSTALL_DIR}"
      "-DPython3_EXECUTABLE=${Python3_EXECUTABLE}")
  # Copied, not linked: a symlink install would list the folder before it is built.
  install(CODE "file(INSTALL \"${root}/stage/\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}\"
    USE_SOURCE_PERMISSIONS MESSAGE_NEVER)")
endforeach()
