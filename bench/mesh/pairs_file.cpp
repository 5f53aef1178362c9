#include "bench/mesh/pairs_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/text_source.h"

namespace fabperf::mesh {
namespace {

constexpr std::uint64_t most_pairs_file_bytes = std::uint64_t{64} << 20U;

std::vector<std::string> words_of(std::string line) {
  for (const std::string_view mark : {"->", "\xe2\x86\x92", "\xc2\xa0", ",", ";", "\t", "\"", "'"}) {
    for (std::size_t at = line.find(mark); at != std::string::npos; at = line.find(mark, at)) {
      line.replace(at, mark.size(), mark.size(), ' ');
    }
  }
  line.erase(std::min(line.find('#'), line.size()));
  std::vector<std::string> words;
  for (const std::string_view word : split(line, ' ')) {
    if (!word.empty()) {
      words.emplace_back(word);
    }
  }
  return words;
}

/// A word without a device stands for every rail.
std::vector<Pair> pairs_on(const std::vector<std::string>& words, const Roster& roster, bool crosses_rails) {
  if (words.size() != 2) {
    throw usage_error(fmt::format("a line names two ends, and this one has {}", words.size()),
                      "write, for example: node1 node2, or node1:mlx5_0 node2:mlx5_1");
  }
  const std::vector<std::uint32_t> initiators = roster.find(words[0]);
  const std::vector<std::uint32_t> targets = roster.find(words[1]);
  std::vector<Pair> pairs;
  for (const std::uint32_t from : initiators) {
    for (const std::uint32_t to : targets) {
      if (crosses_rails || roster.ends[from].device == roster.ends[to].device ||
          (initiators.size() == 1 && targets.size() == 1)) {
        pairs.push_back({from, to});
      }
    }
  }
  return pairs;
}

class Packer {
 public:
  explicit Packer(std::size_t ends) : busy_(ends), first_free_(ends) {}

  void add(Pair pair) {
    std::size_t round = std::max(first_free_[pair.from], first_free_[pair.to]);
    while (is_busy(pair.from, round) || is_busy(pair.to, round)) {
      ++round;
    }
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(pair);
    for (const std::uint32_t end : {pair.from, pair.to}) {
      busy_[end].resize(std::max(busy_[end].size(), round + 1));
      busy_[end][round] = true;
      while (is_busy(end, first_free_[end])) {
        ++first_free_[end];
      }
    }
  }

  std::vector<Round> rounds;

 private:
  [[nodiscard]] bool is_busy(std::uint32_t end, std::size_t round) const {
    return round < busy_[end].size() && busy_[end][round];
  }

  std::vector<std::vector<bool>> busy_;
  std::vector<std::size_t> first_free_;
};

}  // namespace

std::vector<Round> read_pairs(const std::string& path, const Roster& roster, bool crosses_rails) {
  std::string text = TextSource(Path(path), most_pairs_file_bytes).rest();
  std::ranges::replace(text, '\r', text.find('\n') == std::string::npos ? '\n' : ' ');
  Packer packer(roster.ends.size());
  std::map<Pair, std::size_t> lines;
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    try {
      const std::vector<std::string> words = words_of(std::string(line));
      for (const Pair pair : words.empty() ? std::vector<Pair>() : pairs_on(words, roster, crosses_rails)) {
        if (const auto [first, is_new] = lines.try_emplace(pair, number); !is_new) {
          throw usage_error(fmt::format("this pair is also on line {}", first->second), "keep one, and give --repeat");
        }
        packer.add(pair);
      }
    } catch (const Error& error) {
      throw usage_error(fmt::format("{}:{}: {:.300}", path, number, error.problem().message), error.problem().hint);
    }
  }
  if (lines.empty()) {
    throw usage_error(path + " names no pair", "write one on each line: node1 node2");
  }
  return std::move(packer.rounds);
}

}  // namespace fabperf::mesh
