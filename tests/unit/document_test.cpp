#include "results/io/document.h"

#include "tests/support/helpers.h"

namespace fabperf::testing {
namespace {

Measurement measured(std::uint64_t messages, std::uint64_t round_trip_ns, bool complete = true) {
  Flow flow{messages, messages * round_trip_ns, complete, true, true, Series(1000), {}};
  for (std::uint64_t message = 1; message <= messages; ++message) {
    flow.round_trips.record(round_trip_ns);
    flow.series.at(message * round_trip_ns).record(round_trip_ns);
  }
  return {flow, {}, {}};
}

Document latency_document(unsigned repetitions, std::size_t directions) {
  Document document({"fabperf", "\xff"}, Json::object());
  document.add_case({"lat/send/8", "lat", "send", 8, LatencyKind::half_round_trip}, repetitions, directions);
  return document;
}

Json parsed(const Document& document) {
  std::string text;
  document.write([&](std::string_view piece) { text += piece; });
  return Json::parse(text);
}

TEST(Document, SummarisesByTheMedianRateAndTheMergedHistogram) {
  Document document = latency_document(4, 1);
  document.add_repetition(0, {measured(900, 100), Measurement{}});
  document.add_repetition(0, {measured(50, 200), Measurement{}});
  document.add_repetition(0, {measured(50, 250), Measurement{}});
  document.add_repetition(0, {measured(5, 9000, false), std::nullopt});
  const Json entry = parsed(document)["cases"][0];
  EXPECT_EQ(entry["status"], "interrupted");
  EXPECT_EQ(entry["repetitions"].size(), 4U);
  EXPECT_DOUBLE_EQ(entry["summary"]["messages_per_s"].get<double>(), 5e6);
  EXPECT_DOUBLE_EQ(entry["summary"]["bandwidth_gbps"].get<double>(), 0.32);
  EXPECT_EQ(entry["summary"]["latency_ns"]["p90"], 50.0);
  EXPECT_EQ(entry["summary"]["latency_ns"]["p99"], 125.0);
  EXPECT_EQ(entry["summary"]["latency_ns"]["p99_9"], nullptr);
}

TEST(Document, GivesEachDirectionAndTheirSum) {
  Document document = latency_document(1, 2);
  document.add_repetition(0, {measured(10, 100), measured(10, 200)});
  document.finish(std::nullopt);
  const Json summary = parsed(document)["cases"][0]["summary"];
  EXPECT_DOUBLE_EQ(summary["messages_per_s"].get<double>(), 15e6);
  EXPECT_EQ(summary["directions"][1]["initiator"], "server");
  EXPECT_DOUBLE_EQ(summary["directions"][1]["messages_per_s"].get<double>(), 5e6);
}

TEST(Document, FoldsTheLastSliverIntoTheIntervalBeforeIt) {
  const Json intervals = latency_document(1, 1).add_repetition(0, {measured(21, 100), Measurement{}})["intervals"];
  ASSERT_EQ(intervals.size(), 2U);
  EXPECT_EQ(intervals[1]["messages"], 11);
  EXPECT_DOUBLE_EQ(intervals[1]["messages_per_s"].get<double>(), 1e7);
}

TEST(Document, KeepsEveryRepetitionOfALongRun) {
  Document document = latency_document(60, 1);
  for (std::uint64_t repetition = 0; repetition < 60; ++repetition) {
    document.add_repetition(0, {measured(200 + repetition, 1000), Measurement{}});
  }
  const Json repetitions = parsed(document)["cases"][0]["repetitions"];
  ASSERT_EQ(repetitions.size(), 60U);
  for (std::uint64_t repetition = 0; repetition < 60; ++repetition) {
    EXPECT_EQ(repetitions[repetition]["intervals"].size(), 200 + repetition);
  }
}

TEST(Store, LeavesTheOldFileWhenWritingFailsAndKeepsALink) {
  const ScratchFolder folder;
  folder.write("result.json", "old");
  std::filesystem::create_symlink("result.json", folder.path() / "latest");
  Store store(folder.path() / "latest", false);
  const auto fail_half_way = [](const Emit& emit) {
    emit("new, but");
    throw machine_error("write_failed", "", "");
  };
  EXPECT_EQ(problem_of([&] { return store.save(fail_half_way); }).code, "write_failed");
  EXPECT_EQ(read_line(folder.path() / "result.json"), "old");
  store.save([](const Emit& emit) { emit("new"); });
  EXPECT_EQ(read_line(folder.path() / "result.json"), "new");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("latest", "result.json"));
}

TEST(Store, PrunesOnlyItsOwnOldestRuns) {
  const ScratchFolder folder;
  for (const char* name :
       {"20260101T000000.000000Z-aaaa.json", "20260102T000000.000000Z-bbbb.json", "0-baseline.json"}) {
    folder.write(name, "");
  }
  prune_runs(folder.path(), 1);
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("0-baseline.json", "20260102T000000.000000Z-bbbb.json"));
}

}  // namespace
}  // namespace fabperf::testing
