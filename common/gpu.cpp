#include "common/gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"

namespace fabperf {
namespace {

/// The few functions that we need are declared where they are called, so that no vendor's headers are needed to build.
class Runtime {
 public:
  Runtime(std::initializer_list<const char*> files, const char* hint) {
    for (const char* file : files) {
      // Never unloaded: these libraries leave threads and exit handlers behind.
      handle_ = handle_ == nullptr ? dlopen(file, RTLD_NOW | RTLD_LOCAL) : handle_;
    }
    if (handle_ == nullptr) {
      throw machine_error("no_gpu", fmt::format("cannot load the GPU runtime: {}", dlerror()), hint);
    }
  }

  [[nodiscard]] bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) {
      throw machine_error("no_gpu", fmt::format("the GPU runtime has no {}", name), "upgrade the GPU's driver");
    }
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

 private:
  void* handle_ = nullptr;
};

using BusId = std::array<char, 32>;

Error gpu_error(const char* function, const std::string& name) {
  return machine_error(
      "no_gpu", fmt::format("the GPU runtime's {} failed: {}", function, name),
      "check with nvidia-smi or rocm-smi that the GPU is there and has memory free, and that this job may see it");
}

class Cuda final : public Gpu {
 public:
  Cuda(MemoryKind wanted, const Path& near) {
    must("cuInit", 0U);
    int count = 0;
    must("cuDeviceGetCount", &count);
    std::vector<std::string> addresses;
    for (int index = 0; index < count; ++index) {
      BusId text{};
      must("cuDeviceGet", &device_, index);
      must("cuDeviceGetPCIBusId", text.data(), static_cast<int>(text.size()), device_);
      addresses.push_back(lower(text.data()));
    }
    choose(wanted, addresses, near);
    must("cuDeviceGet", &device_, static_cast<int>(kind().gpu.value_or(0)));
    must("cuDevicePrimaryCtxRetain", &context_, device_);
  }

  Cuda(const Cuda&) = delete;
  Cuda& operator=(const Cuda&) = delete;
  ~Cuda() override { quietly("cuDevicePrimaryCtxRelease_v2", device_); }

  [[nodiscard]] std::byte* allocate(std::size_t bytes, std::byte filling) const override {
    constexpr int synchronous_operations = 6;  // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, which GPUDirect asks for.
    const unsigned on = 1;
    std::byte* memory = nullptr;
    must("cuCtxSetCurrent", context_);
    must("cuMemAlloc_v2", &memory, bytes);
    must("cuPointerSetAttribute", &on, synchronous_operations, memory);
    must("cuMemsetD8_v2", memory, std::to_integer<unsigned char>(filling), bytes);
    must("cuCtxSynchronize");
    return memory;
  }

  [[nodiscard]] int release(std::byte* memory) const noexcept override {
    quietly("cuCtxSetCurrent", context_);
    return quietly("cuMemFree_v2", memory);
  }

  void upload(std::byte* memory, std::span<const std::byte> data) const override {
    must("cuCtxSetCurrent", context_);
    must("cuMemcpyHtoD_v2", memory, data.data(), data.size());
    must("cuCtxSynchronize");
  }

  void download(std::span<std::byte> data, const std::byte* memory) const override {
    must("cuCtxSetCurrent", context_);
    must("cuMemcpyDtoH_v2", data.data(), memory, data.size());
  }

  [[nodiscard]] Export export_range(std::byte* memory, std::size_t bytes, bool through_pcie) const override {
    constexpr int as_dma_buf = 1;  // CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD
    constexpr const char* function = "cuMemGetHandleForAddressRange";
    if (!runtime_.has(function)) {
      return {{}, 0, "CUDA is older than 11.7"};
    }
    int file = -1;
    must("cuCtxSetCurrent", context_);
    const int status = runtime_.call(function, &file, memory, bytes, as_dma_buf, std::uint64_t{through_pcie ? 1U : 0U});
    return status == 0 ? Export{Fd(file), 0, ""}
                       : Export{{}, 0, name_of(status) + ": it needs NVIDIA's open kernel module"};
  }

 private:
  [[nodiscard]] std::string name_of(int status) const {
    const char* name = nullptr;
    return runtime_.call("cuGetErrorName", status, &name) == 0 ? name : std::to_string(status);
  }

  template <class... Arguments>
  void must(const char* function, Arguments... arguments) const {
    if (const int status = runtime_.call(function, arguments...); status != 0) {
      throw gpu_error(function, name_of(status));
    }
  }

  template <class... Arguments>
  int quietly(const char* function, Arguments... arguments) const noexcept {
    try {
      return runtime_.call(function, arguments...) == 0 ? 0 : EIO;
    } catch (const Error&) {
      return ENOSYS;
    }
  }

  Runtime runtime_{{"libcuda.so.1"}, "install NVIDIA's driver, or in a container, start it with access to the GPUs"};
  int device_ = 0;
  void* context_ = nullptr;
};

class Rocm final : public Gpu {
 public:
  Rocm(MemoryKind wanted, const Path& near) {
    int count = 0;
    must("hipGetDeviceCount", &count);
    std::vector<std::string> addresses;
    for (int index = 0; index < count; ++index) {
      BusId text{};
      must("hipDeviceGetPCIBusId", text.data(), static_cast<int>(text.size()), index);
      addresses.push_back(lower(text.data()));
    }
    choose(wanted, addresses, near);
  }

  [[nodiscard]] std::byte* allocate(std::size_t bytes, std::byte filling) const override {
    std::byte* memory = nullptr;
    enter();
    must("hipMalloc", &memory, bytes);
    must("hipMemset", memory, std::to_integer<int>(filling), bytes);
    must("hipDeviceSynchronize");
    return memory;
  }

  [[nodiscard]] int release(std::byte* memory) const noexcept override {
    try {
      must("hipFree", memory);
      return 0;
    } catch (const Error&) {
      return EIO;
    }
  }

  void upload(std::byte* memory, std::span<const std::byte> data) const override {
    enter();
    must("hipMemcpyHtoD", memory, data.data(), data.size());
    must("hipDeviceSynchronize");
  }

  void download(std::span<std::byte> data, const std::byte* memory) const override {
    enter();
    must("hipMemcpyDtoH", data.data(), memory, data.size());
  }

  [[nodiscard]] Export export_range(std::byte* memory, std::size_t bytes, bool through_pcie) const override {
    // It is in the HSA library, which HIP's library loads.
    constexpr const char* function = "hsa_amd_portable_export_dmabuf";
    if (through_pcie || !runtime_.has(function)) {
      return {{}, 0, through_pcie ? "only CUDA has that mapping" : "this ROCm cannot export one"};
    }
    int file = -1;
    std::uint64_t offset = 0;
    const int status = runtime_.call(function, memory, bytes, &file, &offset);
    return status == 0 ? Export{Fd(file), offset, ""}
                       : Export{{}, 0, fmt::format("HSA status {:#x}: the kernel needs CONFIG_PCI_P2PDMA", status)};
  }

 private:
  void enter() const { must("hipSetDevice", static_cast<int>(kind().gpu.value_or(0))); }

  template <class... Arguments>
  void must(const char* function, Arguments... arguments) const {
    if (const int status = runtime_.call(function, arguments...); status != 0) {
      throw gpu_error(function, runtime_.call<const char*>("hipGetErrorName", status));
    }
  }

  Runtime runtime_{
      {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so"},
      "install ROCm, or add its lib folder to LD_LIBRARY_PATH"};
};

}  // namespace

std::shared_ptr<Gpu> Gpu::open(MemoryKind kind, const Path& near) {
  if (kind.type == MemoryKind::cuda) {
    return std::make_shared<Cuda>(kind, near);
  }
  return std::make_shared<Rocm>(kind, near);
}

void Gpu::choose(MemoryKind kind, const std::vector<std::string>& addresses, const Path& near) {
  if (kind.gpu.value_or(0) >= addresses.size()) {
    throw machine_error(
        "no_gpu", fmt::format("there is no {}: this process sees {}", kind.text(), counted(addresses.size(), "GPU")),
        "they count from 0; check CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES");
  }
  std::vector<Path> folders(addresses.size());
  std::ranges::transform(addresses, folders.begin(),
                         [](const std::string& address) { return Path("/sys/bus/pci/devices") / address; });
  kind_ = {kind.type, kind.gpu.value_or(static_cast<unsigned>(nearest_device(folders, near)))};
  pci_address_ = addresses.at(kind_.gpu.value_or(0));
}

std::size_t nearest_device(const std::vector<Path>& folders, const Path& near) {
  std::error_code far_from_all;
  const Path nic = std::filesystem::canonical(near, far_from_all);
  const auto distance = [&](const Path& folder) {
    const Path device = std::filesystem::canonical(folder, far_from_all);
    const auto apart = std::mismatch(nic.begin(), nic.end(), device.begin(), device.end());
    return std::pair(read_number(folder / "numa_node") != read_number(nic / "numa_node"),
                     std::distance(apart.first, nic.end()));
  };
  return static_cast<std::size_t>(std::ranges::min_element(folders, {}, distance) - folders.begin());
}

}  // namespace fabperf
