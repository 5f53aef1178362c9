#include "results/mesh/case_book.h"

#include <fmt/format.h>

#include "results/io/layout.h"

namespace fabperf::mesh {
namespace {

constexpr std::size_t page_bytes = 256U << 10U;

std::string error_member(const Problem* problem, const Record& record) {
  return problem == nullptr || record.body.starts_with(R"("status":"ok")")
             ? ""
             : R"(,"error":)" + to_text(describe(*problem));
}

}  // namespace

const std::string& CaseBook::own_settings(const std::string& all) {
  const auto [entry, is_new] = own_settings_.try_emplace(all);
  if (is_new) {
    const Json settings = parse_message(all);
    shared_settings_ = shared_settings_.empty() ? settings : shared_settings_;
    Json own = Json::object();
    for (const auto& item : settings.items()) {
      if (item.key() == "transport" || item.key() == "provider" || !shared_settings_.contains(item.key()) ||
          shared_settings_.at(item.key()) != item.value()) {
        own[item.key()] = item.value();
      }
    }
    for (const auto& item : shared_settings_.items()) {
      if (!settings.empty() && !settings.contains(item.key())) {
        own[item.key()] = nullptr;
      }
    }
    entry->second = to_text(own);
  }
  return entry->second;
}

void CaseBook::add(Pair pair, std::size_t round, const std::vector<Record>& records, const Problem* problem) {
  for (std::size_t size = 0; size < identities_.size(); ++size) {
    const CaseIdentity& identity = identities_[size];
    const Record& record = records.at(size);
    const std::string line = fmt::format(
        R"({{"name":{},"test":"{}","op":"{}","size_bytes":{},"client":{},"server":{},"round":{},"settings":{},{}{})",
        to_text(fmt::format("{}/from={}/to={}", identity.name, ends_[pair.from].name, ends_[pair.to].name)),
        identity.test, identity.op, identity.size_bytes, pair.from, pair.to, round, own_settings(record.settings),
        record.body, error_member(problem, record));
    (open_page_ += line) += '\n';
    bytes_ += line.size();
  }
  if (open_page_.size() >= page_bytes) {
    pages_.push_back(spool_.keep(std::exchange(open_page_, {})));
  }
}

void CaseBook::add_retest(std::size_t origin, const char* purpose, bool poor, Pair pair,
                          const std::vector<Record>& records, const Problem* problem) {
  for (std::size_t size = 0; size < identities_.size(); ++size) {
    std::string& text = retests_[origin * identities_.size() + size];
    text +=
        fmt::format(R"({}{{"purpose":"{}","poor":{},"client":{},"server":{},{}{}}})", text.empty() ? "" : ",", purpose,
                    poor, pair.from, pair.to, records.at(size).body, error_member(problem, records.at(size)));
  }
}

void CaseBook::write(const Json& head, const Emit& emit) const {
  emit(left_open(head, 0, "cases"));
  std::size_t index = 0;
  const auto write_page = [&](std::string_view page) {
    for (std::size_t end = 0; !page.empty(); page.remove_prefix(end + 1), ++index) {
      end = page.find('\n');
      emit(index == 0 ? "\n    " : ",\n    ");
      emit(page.substr(0, end));
      if (const auto retests = retests_.find(index); retests != retests_.end()) {
        emit(R"(,"retests":[)" + retests->second + "]");
      }
      emit("}");
    }
  };
  for (const Spool::Piece& page : pages_) {
    write_page(spool_.fetch(page));
  }
  write_page(open_page_);
  emit("\n  ]\n}\n");
}

}  // namespace fabperf::mesh
