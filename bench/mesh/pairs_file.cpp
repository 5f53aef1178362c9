#include "bench/mesh/pairs_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/text_source.h"

namespace fabperf::mesh {
namespace {

constexpr std::uint64_t max_pairs_file_bytes = std::uint64_t{64} << 20U;

std::vector<std::string> words_of(std::string line) {
  for (const std::string_view separator : {"->", "\xe2\x86\x92", "\xc2\xa0", ",", ";", "\t", "\"", "'"}) {
    for (std::size_t at = line.find(separator); at != std::string::npos; at = line.find(separator, at)) {
      line.replace(at, separator.size(), separator.size(), ' ');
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

/// A name without a device means all NICs of that rank.
std::vector<Pair> pairs_on(const std::vector<std::string>& words, const RankTable& ranks, bool crosses_rails) {
  if (words.size() != 2) {
    throw usage_error(fmt::format("a line must have two names, and this one has {}", words.size()),
                      "write, for example: node1 node2, or node1:mlx5_0 node2:mlx5_1");
  }
  const std::vector<std::uint32_t> initiators = ranks.find(words[0]);
  const std::vector<std::uint32_t> targets = ranks.find(words[1]);
  std::vector<Pair> pairs;
  for (const std::uint32_t from : initiators) {
    for (const std::uint32_t to : targets) {
      if (crosses_rails || ranks.nics[from].device == ranks.nics[to].device ||
          (initiators.size() == 1 && targets.size() == 1)) {
        pairs.push_back({from, to});
      }
    }
  }
  return pairs;
}

class RoundPacker {
 public:
  explicit RoundPacker(std::size_t nics) : busy_(nics), first_free_(nics) {}

  void add(Pair pair) {
    std::size_t round = std::max(first_free_[pair.from], first_free_[pair.to]);
    while (is_busy(pair.from, round) || is_busy(pair.to, round)) {
      ++round;
    }
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(pair);
    for (const std::uint32_t nic : {pair.from, pair.to}) {
      busy_[nic].resize(std::max(busy_[nic].size(), round + 1));
      busy_[nic][round] = true;
      while (is_busy(nic, first_free_[nic])) {
        ++first_free_[nic];
      }
    }
  }

  std::vector<Round> rounds;

 private:
  [[nodiscard]] bool is_busy(std::uint32_t nic, std::size_t round) const {
    return round < busy_[nic].size() && busy_[nic][round];
  }

  std::vector<std::vector<bool>> busy_;
  std::vector<std::size_t> first_free_;
};

}  // namespace

std::vector<Round> read_pairs(const std::string& path, const RankTable& ranks, bool crosses_rails) {
  std::string text = TextSource(Path(path), max_pairs_file_bytes).rest();
  std::ranges::replace(text, '\r', text.find('\n') == std::string::npos ? '\n' : ' ');
  RoundPacker packer(ranks.nics.size());
  std::map<Pair, std::size_t> lines;
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    try {
      const std::vector<std::string> words = words_of(std::string(line));
      for (const Pair pair : words.empty() ? std::vector<Pair>() : pairs_on(words, ranks, crosses_rails)) {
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
