#pragma once

#include <cstdint>
#include <string>

#include "common/files.h"
#include "common/json_fwd.h"

namespace fabperf {

/// Host name, CPU, governor and kernel, as the result document holds them.
[[nodiscard]] Json describe_host();

/// The frequency governor of one CPU, or "" where there is none.
[[nodiscard]] std::string governor_of(unsigned cpu, const Path& cpus = "/sys/devices/system/cpu");

/// Equal for two processes exactly when they run on the same kernel.
[[nodiscard]] std::string boot_id();

/// The bytes that this process can still have: what the kernel calls available, within any cgroup's limit.
[[nodiscard]] std::uint64_t available_memory(const Path& root = "/");

[[nodiscard]] std::uint64_t huge_page_bytes();

/// What RDMA drivers have pinned for this process.
[[nodiscard]] std::uint64_t pinned_memory();

/// The nearest rdma.max above this process that limits `device`, as "path: line"; "" if there is none.
[[nodiscard]] std::string rdma_cgroup_quota(const std::string& device);

/// The version in the file name of the shared library that holds `symbol`, such as "1.14.44.0".
[[nodiscard]] std::string library_version(const void* symbol);

[[nodiscard]] const char* own_version();

}  // namespace fabperf
