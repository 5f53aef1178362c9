#include "common/host.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "common/json.h"
#include "common/text.h"

namespace fabperf {
namespace {

/// The value of the first "name : value" line, as in /proc/cpuinfo and /proc/meminfo.
std::string proc_field(std::string_view text, std::string_view name) {
  for (const std::string_view line : split(text, '\n')) {
    if (const std::size_t colon = line.find(':'); colon != std::string::npos && trim(line.substr(0, colon)) == name) {
      return std::string(trim(line.substr(colon + 1)));
    }
  }
  return "";
}

std::string cpu_model() {
  const std::string text = read_file("/proc/cpuinfo", 4096).value_or("");
  const std::string name = proc_field(text, "model name");
  // Arm kernels give only the numbers.
  return !name.empty()
             ? name
             : fmt::format("implementer {} part {}", proc_field(text, "CPU implementer"), proc_field(text, "CPU part"));
}

/// The lowest limit on a cgroup or its ancestors.
std::uint64_t cgroup_limit(const Path& mount, Path group, const char* file) {
  std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
  for (group = group.relative_path();; group = group.parent_path()) {
    if (const auto limit = read_number(mount / group / file)) {
      lowest = std::min(lowest, static_cast<std::uint64_t>(*limit));
    }
    if (group.empty()) {
      return lowest;
    }
  }
}

}  // namespace

Json describe_host() {
  utsname names{};
  uname(&names);
  return {{"hostname", names.nodename},          {"cpu", cpu_model()},      {"architecture", names.machine},
          {"governor", or_null(governor_of(0))}, {"kernel", names.release}, {"fabperf", own_version()}};
}

std::string governor_of(unsigned cpu, const Path& cpus) {
  return read_line(cpus / fmt::format("cpu{}/cpufreq/scaling_governor", cpu));
}

std::string boot_id() { return read_line("/proc/sys/kernel/random/boot_id"); }

std::uint64_t available_memory(const Path& root) {
  const std::string kibibytes = proc_field(read_file(root / "proc/meminfo").value_or(""), "MemAvailable");
  std::uint64_t bytes = kibibytes.empty() ? std::numeric_limits<std::uint64_t>::max()
                                          : std::strtoull(kibibytes.c_str(), nullptr, 10) * 1024;
  const std::string groups = read_file(root / "proc/self/cgroup").value_or("");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() == 3 && fields[1].empty()) {
      bytes = std::min(bytes, cgroup_limit(root / "sys/fs/cgroup", fields[2], "memory.max"));
    } else if (fields.size() == 3 && fields[1] == "memory") {
      bytes = std::min(bytes, cgroup_limit(root / "sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes"));
    }
  }
  return bytes;
}

std::uint64_t pinned_memory() {
  return std::strtoull(proc_field(read_file("/proc/self/status").value_or(""), "VmPin").c_str(), nullptr, 10) * 1024;
}

std::string rdma_cgroup_quota(const std::string& device) {
  const std::string groups = read_file("/proc/self/cgroup").value_or("");
  for (const std::string_view membership : split(groups, '\n')) {
    const auto fields = split(membership, ':');
    const bool applies = fields.size() == 3 && (fields[1].empty() || fields[1] == "rdma");
    for (Path group = applies ? fields[2] : ""; !group.empty();
         group = group.has_relative_path() ? group.parent_path() : "") {
      const Path file = Path("/sys/fs/cgroup") / fields[1] / group.relative_path() / "rdma.max";
      const std::string quotas = read_file(file).value_or("");
      for (const std::string_view line : split(quotas, '\n')) {
        if (line.starts_with(device + " ") && line.find_first_of("0123456789", device.size()) != std::string::npos) {
          return fmt::format("{}: {}", file.string(), trim(line));
        }
      }
    }
  }
  return "";
}

std::string library_version(const void* symbol) {
  Dl_info library{};
  const std::string file = dladdr(symbol, &library) != 0 ? link_target_name(library.dli_fname) : "";
  const std::size_t suffix = file.find(".so.");
  return suffix == std::string::npos ? file : file.substr(suffix + 4);
}

const char* own_version() { return FABPERF_VERSION; }

std::uint64_t huge_page_bytes() {
  const std::uint64_t kibibytes =
      std::strtoull(proc_field(read_file("/proc/meminfo").value_or(""), "Hugepagesize").c_str(), nullptr, 10);
  return kibibytes == 0 ? 2U << 20U : kibibytes * 1024;
}

}  // namespace fabperf
