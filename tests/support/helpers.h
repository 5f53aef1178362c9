#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "bench/plan/plan_json.h"
#include "common/files.h"
#include "common/json.h"
#include "common/secrets.h"

namespace fabperf::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// What `action` throws, or a Problem with Exit::ok if it does not.
template <class Action>
Problem problem_of(Action action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    return error.problem();
  }
  return {};
}

inline Plan plan_of(const char* test, Json options = Json::object()) {
  options["test"] = test;
  return plan_from_json(options);
}

class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / ("fabperf-test-" + random_hex(6))) {
    std::filesystem::create_directories(path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const Path& path() const { return path_; }

  void write(const Path& name, const std::string& text) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name) << text << '\n';
  }

 private:
  Path path_;
};

}  // namespace fabperf::testing
