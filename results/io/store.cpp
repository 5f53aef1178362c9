#include "results/io/store.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/secrets.h"

namespace fabperf {
namespace {

constexpr std::size_t runs_kept = 1000;

/// Names sort by time.
std::string run_file_name() {
  const auto now =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch());
  return fmt::format("{:%Y%m%dT%H%M%S}.{:06}Z-{}.json", fmt::gmtime(std::time_t{now.count() / 1'000'000}),
                     now.count() % 1'000'000, random_hex(2));
}

bool is_standard_output(const struct stat& file) {
  struct stat output {};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

void write_to(int fd, const TextProducer& produce, const std::string& what) {
  std::string block;
  produce([&](std::string_view text) {
    if ((block += text).size() >= 65536) {
      write_all(fd, block, what);
      block.clear();
    }
  });
  write_all(fd, block, what);
}

}  // namespace

Store::Store(const std::string& json_path, bool use_state_folder, const std::string& flag) {
  const auto refuse = [&](const std::string& reason, const std::string& hint) {
    return usage_error(fmt::format("{}: cannot write {}: {}", flag, json_path, reason), hint);
  };
  struct stat existing {};
  const bool exists = stat(json_path.c_str(), &existing) == 0;
  if (json_path.empty()) {
    in_state_folder_ = use_state_folder;
  } else if (json_path == "-" || (exists && is_standard_output(existing))) {
    takes_standard_output_ = true;
  } else if (json_path.ends_with('/') || (exists && S_ISDIR(existing.st_mode))) {
    throw refuse("it is a folder", "give the name of a file");
  } else if (exists && !S_ISREG(existing.st_mode)) {
    stream_ = Fd(open(json_path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (!stream_) {
      throw refuse(errno_text(errno), "give an ordinary file, or a pipe that is already being read");
    }
  } else if (!exists && errno == ENAMETOOLONG) {
    throw refuse(errno_text(errno), "give a shorter name");
  } else {
    file_ = json_path;
    try {
      const AtomicFile trial(file_);
    } catch (const Error& error) {
      throw usage_error(flag + ": " + error.problem().message, error.problem().hint);
    }
  }
}

void Store::replace_file(const TextProducer& produce) {
  if (in_state_folder_ && file_.empty()) {
    const Path folder = xdg_folder("XDG_STATE_HOME", ".local/state");
    if (folder.empty()) {
      throw machine_error("write_failed", "neither XDG_STATE_HOME nor HOME is set", "");
    }
    std::error_code ignored;
    std::filesystem::create_directories(folder / "runs", ignored);
    file_ = folder / "runs" / run_file_name();
  }
  if (!file_.empty()) {
    AtomicFile replacement(file_);
    write_to(replacement.fd(), produce, file_);
    replacement.commit();
    saved_ = true;
  }
}

void Store::checkpoint(const TextProducer& produce, bool force) {
  const Deadline start = Steady::now();
  if (start < next_checkpoint_ && !force) {
    return;
  }
  try {
    replace_file(produce);
  } catch (const Error&) {
    // The run goes on. The final save reports the error if it happens again.
  }
  // However large the document grows, saving it takes a small share of the time.
  next_checkpoint_ = Steady::now() + std::max<Duration>(spacing_, 20 * (Steady::now() - start));
}

std::optional<Problem> Store::save(const TextProducer& produce) {
  saved_ = false;
  if (takes_standard_output_ || stream_) {
    write_to(stream_ ? stream_.get() : STDOUT_FILENO, produce, "the output");
  } else if (!in_state_folder_) {
    replace_file(produce);
  } else {
    try {
      replace_file(produce);
      prune_runs(file_.parent_path(), runs_kept);
    } catch (const Error& error) {
      return warning("not_saved", "the result was not saved: " + error.problem().message,
                     "give --json FILE, or set XDG_STATE_HOME to a folder that you can write to");
    }
  }
  return std::nullopt;
}

void prune_runs(const Path& folder, std::size_t keep) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [](const std::string& name) {
    return fnmatch("[0-9]???????T??????.??????Z-????.json", name.c_str(), 0) != 0;
  });
  for (std::size_t index = 0; index + keep < names.size(); ++index) {
    unlink((folder / names[index]).c_str());
  }
}

void refuse_overwrite(const std::string& flag, const Path& output, const Path& input) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(output, ignored) && std::filesystem::equivalent(output, input, ignored)) {
    throw usage_error(fmt::format("{} would replace {}, which is an input", flag, input.string()),
                      "write to another file");
  }
}

}  // namespace fabperf
