#pragma once

#include <map>
#include <unordered_map>

#include "results/mesh/record.h"

namespace fabperf::mesh {

/// A mesh's cases, one to a line, kept out of memory until they are written.
class CaseBook {
 public:
  /// There is a case for each identity, in each pair.
  CaseBook(const std::vector<End>& ends, std::vector<CaseIdentity> identities)
      : ends_(ends), identities_(std::move(identities)) {}

  /// Pairs are numbered in the order that they are added.
  void add(Pair pair, std::size_t round, const std::vector<Record>& records, const Problem* problem);
  /// Adds a run of `pair` by itself to the `retests` of the pair numbered `origin`.
  void add_retest(std::size_t origin, const char* purpose, bool poor, Pair pair, const std::vector<Record>& records,
                  const Problem* problem);

  /// Those of the first case that had any. Each case holds only its transport, and what differs from these.
  [[nodiscard]] const Json& shared_settings() const { return shared_settings_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  void write(const Json& head, const Emit& emit) const;

 private:
  const std::string& own_settings(const std::string& all);

  const std::vector<End>& ends_;
  std::vector<CaseIdentity> identities_;
  Json shared_settings_ = Json::object();
  std::unordered_map<std::string, std::string> own_settings_;
  Spool spool_;
  std::uint64_t bytes_ = 0;
  std::vector<Spool::Piece> pages_;
  std::string open_page_;  ///< A line for each case, without its closing brace.
  std::map<std::size_t, std::string> retests_;
};

}  // namespace fabperf::mesh
