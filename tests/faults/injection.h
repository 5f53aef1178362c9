#pragma once

// Counts a worker's set-up calls into the RDMA libraries, and breaks one of them. FABPERF_INJECT names a folder. Each
// call is logged in its file `calls`, and its file `fault` may hold "fail N" or "crash NAME".

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

namespace injection {

inline void log(const std::string& line) {
  if (const char* folder = std::getenv("FABPERF_INJECT")) {
    std::ofstream(std::string(folder) + "/calls", std::ios::app) << line << '\n';
  }
}

/// Whether this call is to fail.
inline bool should_fail(const std::string& name, const std::string& detail = "") {
  static int calls = 0;
  const char* folder = std::getenv("FABPERF_INJECT");
  if (folder == nullptr) {
    return false;
  }
  std::string action;
  std::string target;
  std::ifstream(std::string(folder) + "/fault") >> action >> target;
  log(name + " " + detail);
  if (action == "crash" && target == name) {
    // A real fault, in this library's own code.
    *reinterpret_cast<volatile int*>(std::stoul("8")) = 0;
  }
  return action == "fail" && target == std::to_string(++calls);
}

}  // namespace injection
