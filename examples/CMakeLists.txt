# Also a project of its own, which builds against an installed peertrain.
cmake_minimum_required(VERSION 3.25)
project(peertrain_examples LANGUAGES CXX)

if(NOT TARGET peertrain::peertrain)
  find_package(peertrain REQUIRED)
endif()

add_executable(softmax_regression softmax_regression.cc)
target_link_libraries(softmax_regression PRIVATE peertrain::peertrain)
