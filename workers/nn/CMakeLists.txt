# Only to keep oneDNN on the calling thread.
find_package(OpenMP REQUIRED COMPONENTS CXX)
# Debian's CMake package for oneDNN demands OpenCL's headers, which nothing here uses.
find_path(PEERTRAIN_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(PEERTRAIN_DNNL_LIBRARY dnnl REQUIRED)

# Layers, written against the Device interface.
peertrain_library(trainer_nn FOLDERS . PUBLIC trainer_schema peertrain_core)

peertrain_library(trainer_nn_cpu FOLDERS cpu
  PUBLIC trainer_nn
  PRIVATE hwy::hwy Threads::Threads OpenMP::OpenMP_CXX ${PEERTRAIN_DNNL_LIBRARY})
target_include_directories(trainer_nn_cpu SYSTEM PRIVATE ${PEERTRAIN_DNNL_INCLUDE_DIR})
# The kernels keep vectors in arrays, which takes vectors of a known size.
target_compile_definitions(trainer_nn_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_compile_options(trainer_nn_cpu PRIVATE -fno-math-errno)

peertrain_cuda_module(peertrain_cuda_layers FOLDER cuda
  INCLUDE .. ${PROJECT_SOURCE_DIR}/lib/include)
