# Builds the libraries with cargo, and installs them with their headers and package files.
cmake_minimum_required(VERSION 3.16)

get_filename_component(root ../.. ABSOLUTE)
file(STRINGS ${root}/Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(tickweir VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_program(CARGO cargo REQUIRED)

set(target_dir ${root}/target)
if(DEFINED ENV{CARGO_TARGET_DIR})
  get_filename_component(target_dir $ENV{CARGO_TARGET_DIR} ABSOLUTE BASE_DIR ${root})
endif()
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set(profile dev)
  set(built ${target_dir}/debug)
else()
  set(profile release)
  set(built ${target_dir}/release)
endif()
add_custom_target(libraries ALL
  COMMAND ${CARGO} build --package tickweir-c --profile ${profile} --target-dir ${target_dir}
  WORKING_DIRECTORY ${root} USES_TERMINAL)

# Both package files find everything from where they lie, so an installed tree can be moved.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tickweir)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/tickweir.pc.in tickweir.pc @ONLY)
configure_file(packaging/tickweir-config.cmake.in tickweir-config.cmake @ONLY)
write_basic_package_version_file(tickweir-config-version.cmake COMPATIBILITY SameMinorVersion)

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${built}/libtickweir.a ${built}/libtickweir.so TYPE LIB)
install(FILES ${PROJECT_BINARY_DIR}/tickweir.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/tickweir-config.cmake
              ${PROJECT_BINARY_DIR}/tickweir-config-version.cmake DESTINATION ${package_dir})
