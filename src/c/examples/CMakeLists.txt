cmake_minimum_required(VERSION 3.16)
project(tickweir_examples C CXX)

find_package(tickweir 0.1 REQUIRED)

add_executable(adapter adapter.c)
target_link_libraries(adapter PRIVATE tickweir::static)

add_executable(strategy strategy.cpp)
target_compile_features(strategy PRIVATE cxx_std_17)
target_link_libraries(strategy PRIVATE tickweir::shared)
