// Compiled by gpu-api, which appends a FUNCTION or a CONSTANT line for each name that we declare.

#include "common/gpu_api.h"

#include "tests/mock_gpu/errors.h"

// These come after ours, because cuda.h renames functions with macros. If we declare a version of a function that it
// has replaced, the check then looks for a name that we do not have.
#include <cuda.h>
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include <type_traits>

static_assert(CUDA_SUCCESS == 0 && hipSuccess == 0 && HSA_STATUS_SUCCESS == 0);

/// A type without what makes no difference to a call: const, the name of an enum, and the name of an opaque handle.
template <class Type>
struct Abi {
  using Is = std::conditional_t<std::is_enum_v<Type> && sizeof(Type) == sizeof(int), int, Type>;
};
template <>
struct Abi<void> {
  using Is = void;
};
template <>
struct Abi<CUctx_st> : Abi<void> {};
template <class Type>
struct Abi<Type*> {
  using Is = typename Abi<std::remove_const_t<Type>>::Is*;
};
template <class Result, class... Parameters>
struct Abi<Result(Parameters...)> {
  using Is = typename Abi<Result>::Is(typename Abi<Parameters>::Is...);
};

#define FUNCTION(name)                                                                                \
  static_assert(std::is_same_v<Abi<decltype(fabperf::gpu_api::name)>::Is, Abi<decltype(::name)>::Is>, \
                #name " has another prototype in the vendor's header");
#define CONSTANT(name)                                                   \
  static_assert(int{fabperf::gpu_api::name} == static_cast<int>(::name), \
                #name " has another value in the vendor's header");
