#pragma once

// Counts a worker's set-up calls into the RDMA libraries, and breaks one of them. FABPERF_TRIP names a folder. Each
// call is logged in its file `calls`, and its file `trip` may hold "fail N" or "crash NAME".

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

namespace tripwire {

inline void log(const std::string& line) {
  if (const char* folder = std::getenv("FABPERF_TRIP")) {
    std::ofstream(std::string(folder) + "/calls", std::ios::app) << line << '\n';
  }
}

/// Whether this call is to fail.
inline bool trips(const std::string& name, const std::string& detail = "") {
  static int calls = 0;
  const char* folder = std::getenv("FABPERF_TRIP");
  if (folder == nullptr) {
    return false;
  }
  std::string action;
  std::string target;
  std::ifstream(std::string(folder) + "/trip") >> action >> target;
  log(name + " " + detail);
  if (action == "crash" && target == name) {
    // A real fault, in this library's own code.
    *reinterpret_cast<volatile int*>(std::stoul("8")) = 0;
  }
  return action == "fail" && target == std::to_string(++calls);
}

}  // namespace tripwire
