#include "results/mesh/case_book.h"

#include <fmt/format.h>

#include "results/layout.h"

namespace fabperf::mesh {
namespace {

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
    lines_.push_back(spool_.keep(line));
    bytes_ += line.size();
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
  for (std::size_t index = 0; index < lines_.size(); ++index) {
    emit(index == 0 ? "\n    " : ",\n    ");
    emit(spool_.fetch(lines_[index]));
    if (const auto retests = retests_.find(index); retests != retests_.end()) {
      emit(R"(,"retests":[)" + retests->second + "]");
    }
    emit("}");
  }
  emit("\n  ]\n}\n");
}

}  // namespace fabperf::mesh
