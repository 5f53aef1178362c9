#include "results/io/reader.h"

#include <fmt/format.h>

#include <unordered_set>

#include "common/json_file.h"
#include "common/text.h"

namespace fabperf {
namespace {

void check_schema(const std::string& source, const std::string& schema) {
  for (const std::string_view known : {result_schema, comparison_schema}) {
    if (schema == known) {
      return;
    }
    if (schema.starts_with(known.substr(0, known.find('/') + 1))) {
      throw usage_error(fmt::format("{} has the format {:.40}, which is newer than this fabperf's {}", source,
                                    printable(schema), known),
                        "upgrade fabperf to read it");
    }
  }
  throw usage_error(
      fmt::format("{} is not a fabperf result: {}", source,
                  schema.empty() ? "it has no \"schema\"" : fmt::format("its schema is '{:.40}'", printable(schema))),
      "give a file that --json wrote, or one from ~/.local/state/fabperf/runs/");
}

/// What `read` finds wrong, or "".
template <class Read>
std::string fault_in(Read read) {
  try {
    read();
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    return std::string(text.substr(text.find(']') + 2));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

template <class Item>
std::string repeated_name(const std::vector<Item>& items) {
  std::unordered_set<std::string_view> names(items.size());
  const auto repeated = std::ranges::find_if(items, [&](const Item& item) { return !names.insert(item.name).second; });
  return repeated == items.end() ? "" : fmt::format("two cases are named '{}'", repeated->name);
}

Stored read_back_by(const Document& document, Json (Document::*form)(std::size_t) const) {
  Stored stored{"this run", document.head(), {}};
  for (std::size_t index = 0; index < document.case_count(); ++index) {
    stored.add_case((document.*form)(index));
  }
  return stored;
}

}  // namespace

Reading read_document(TextSource& source) {
  Reading reading{{source.name()}, std::nullopt};
  Stored& result = reading.result;
  std::vector<ComparedCase> compared;
  // The schema may come after the cases, and a foreign file must be called that, not malformed.
  std::string fault;
  std::size_t count = 0;
  result.head = read_json(source, "cases", [&](const Json& entry) {
    if (++count > most_result_cases) {
      throw usage_error(fmt::format("{} has more than {} cases", source.name(), most_result_cases), "split the run");
    }
    if (fault.empty()) {
      fault = fault_in(
          [&] { entry.contains("verdict") ? compared.push_back(entry.get<ComparedCase>()) : result.add_case(entry); });
      fault = fault.empty() ? "" : fmt::format("in case {}: {}", count, fault);
    }
  });
  const std::string schema = text_at(result.head, "schema");
  check_schema(source.name(), schema);
  const bool is_comparison = schema == comparison_schema;
  if (fault.empty() &&
      (!member(result.head, "cases").is_array() || !(is_comparison ? result.cases.empty() : compared.empty()))) {
    fault = "'cases' is missing, or holds the wrong things";
  }
  if (const Json& embedded = member(result.head, "comparison");
      fault.empty() && (is_comparison || !embedded.is_null())) {
    fault = fault_in([&] {
      reading.comparison = (is_comparison ? result.head : embedded).get<Comparison>();
      std::ranges::move(compared, std::back_inserter(reading.comparison->cases));
    });
  }
  fault = fault.empty() ? repeated_name(result.cases) : fault;
  fault = fault.empty() && reading.comparison ? repeated_name(reading.comparison->cases) : fault;
  if (!fault.empty()) {
    throw usage_error(fmt::format("{} is damaged: {:.300}", source.name(), printable(fault)),
                      "get it again as fabperf wrote it");
  }
  result.share_settings();
  // A case that the run's failure caught has no error of its own.
  for (StoredCase& entry : result.cases) {
    if (entry.status != "ok" && entry.error.empty()) {
      entry.error = text_at(member(result.head, "error"), "message").substr(0, 400);
    }
  }
  return reading;
}

Reading read_document(const Path& path) {
  TextSource source(path, most_result_bytes);
  return read_document(source);
}

std::vector<Path> files_named(const std::string& word) {
  std::error_code reported_by_the_read;
  std::vector<Path> files;
  for (const std::string_view part :
       std::filesystem::exists(word, reported_by_the_read) ? std::vector<std::string_view>{word} : split(word, ',')) {
    if (!std::filesystem::is_directory(part, reported_by_the_read)) {
      files.emplace_back(part);
      continue;
    }
    const std::size_t before = files.size();
    for (const std::string& name : list_folder(part)) {
      if (lower(name).ends_with(".json") && !name.starts_with('.')) {
        files.push_back(Path(part) / name);
      }
    }
    if (files.size() == before) {
      throw usage_error(fmt::format("the folder {} has no .json file", part), "give a result, or a folder of them");
    }
  }
  return files;
}

std::vector<Stored> read_results(const std::vector<std::string>& words) {
  std::vector<Stored> results;
  std::unordered_set<std::string> seen;
  for (const std::string& word : words) {
    for (const Path& file : files_named(word)) {
      results.push_back(read_document(file).result);
      if (member(results.back().head, "schema") != result_schema) {
        throw usage_error(file.string() + " is a comparison, not a result", "give the results that it was made from");
      }
      std::error_code same_as_unresolved;
      if (!seen.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(file), same_as_unresolved)).second &&
          !same_as_unresolved) {
        throw usage_error(file.string() + " is given twice for one side",
                          "its repetitions would count double: give it once");
      }
    }
  }
  return results;
}

Stored read_back(const Document& document) { return read_back_by(document, &Document::whole_case); }

Stored read_back_summaries(const Document& document) { return read_back_by(document, &Document::outline); }

}  // namespace fabperf
