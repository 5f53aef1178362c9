#pragma once

#ifdef __cplusplus
namespace fabperf::gpu_api {
#endif

// The mock's errors. tests/portability/gpu-api compares them with the vendors'.
enum {
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_NOT_SUPPORTED = 801,
};

#ifdef __cplusplus
}  // namespace fabperf::gpu_api
#endif
