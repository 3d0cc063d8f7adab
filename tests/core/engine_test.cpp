// The parts of the engine and the command line that need no process.
#include <gtest/gtest.h>

#include "cli/options.hpp"
#include "engine/commands/commands.hpp"
#include "engine/commands/places.hpp"
#include "engine/probes/gpu_grid.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

IterationSpace space_from(const char* policy) {
  return IterationSpace(parse_json(policy).get<launches::Policy>());
}

ProbeTables one_function_tables() {
  return ProbeTables(parse_json(R"({"arithmetic": {}, "names": ["i"], "sites": [{"function": 0, "line": 5}],
      "functions": [{"name": "k", "file": "/a/k.py", "line": 3, "parameters": ["i"], "locals": ["i", "x", "y"],
                     "declared": {"x": 4, "y": 6}, "enclosing": null, "final_pass": null}]})")
                         .get<probes::Probes>());
}

TEST(IterationSpace, NumbersATupleFromItsOwnBeginning) {
  const IterationSpace space = space_from(R"({"kind": "mdrange", "begin": [-1, 10], "end": [2, 14]})");
  EXPECT_EQ(space.count(), 12);
  EXPECT_EQ(space.number_of({0, 13}), 7);
  EXPECT_EQ(space.describe(7), "iteration (0, 13) of (2, 14)");
  EXPECT_THROW(space.number_of({2, 10}), Error);
  EXPECT_THROW(space.number_of({0}), Error);
}

TEST(IterationSpace, LearnsAnAutomaticTeamSizeAtTheStop) {
  IterationSpace space = space_from(R"({"kind": "team", "begin": [0, 0], "end": [8, 0]})");
  space.set_team_size(4);
  EXPECT_EQ(space.number_of({3}), 12);
  EXPECT_EQ(space.name(13), "(3, 1)");
}

TEST(GpuGrid, SummarisesAMillionThreadsInAFewLines) {
  const GpuGrid grid(probe::Stop{.grid = {4096, 1, 1}, .block = {1, 256, 1}});
  std::vector<uint16_t> where(grid.thread_count(), probe::kNotStarted);
  std::fill_n(where.begin(), 512, probe::kIdle);
  std::fill_n(where.begin() + 512, 300, 1);
  EXPECT_EQ(grid.survey(where, one_function_tables(), 512),
            "1048576 threads in 4096 blocks of 256\n"
            "* k at k.py:5: 300 threads in blocks 2-3\n"
            "  <not started>: 1047764 threads in blocks 3-4095\n"
            "  <finished>: 512 threads in blocks 0-1\n");
  EXPECT_EQ(grid.thread_number({0, 7, 0}), grid.thread_number({7}));
  EXPECT_THROW(grid.block_number({-1}), Error);
}

TEST(ProbeTables, SaysWhyAVariableHasNoValue) {
  // A frame with one variable: the writable int32 `i`, which is 7, twice.
  const std::string record = from_hex(
      "0000000001000000"
      "0000010400010400"
      "0700000000000000"
      "0700000000000000");
  const Json variables = one_function_tables().read_record(record, {.address = 0x1000}).at(0).scope.variables;
  EXPECT_EQ(variables[0]["value"]["bytes"], "07000000");
  EXPECT_EQ(variables[0]["value"]["address"], 0x1010);
  EXPECT_EQ(variables[1]["value"]["reason"], "out of scope");
  EXPECT_EQ(variables[2]["value"]["reason"], "not yet assigned");
  for (size_t size = 1; size < record.size(); ++size) {
    EXPECT_THROW(one_function_tables().read_record(record.substr(0, size), {}), Error) << size;
  }
}

TEST(Commands, AssignmentsAndCallsArePython) {
  for (const char* const line :
       {"n = 5", "c=1", "run(3)", "n += 1", "a[0] = 2", "b.sum()", "s == 1", "a, b = 1, 2"}) {
    EXPECT_TRUE(is_python_statement(line)) << line;
  }
  for (const char* const line : {"n", "p (1, 2)", "p -x", "l .", "b 19 if j == 2", "p[1]"}) {
    EXPECT_FALSE(is_python_statement(line)) << line;
  }
}

TEST(Commands, AConditionFollowsIfOrAComma) {
  EXPECT_EQ(split_condition("19 if j in (1, 2)").second, "j in (1, 2)");
  EXPECT_EQ(split_condition("a.py:19, 1 if x else 0").second, "1 if x else 0");
  EXPECT_EQ(split_condition("verify").second, std::nullopt);
}

TEST(Options, WhatFollowsTheProgramIsItsOwn) {
  const Options options =
      parse_options({"-c", "b 3", "-crun", "--hang-timeout=2", "-m", "app", "--batch", "-c"});
  EXPECT_EQ(options.commands, (std::vector<std::string>{"b 3", "run"}));
  EXPECT_EQ(options.settings.hang_timeout, 2);
  EXPECT_FALSE(options.program.batch);
  EXPECT_EQ(options.program.arguments, (std::vector<std::string>{"--batch", "-c"}));
}

TEST(Options, WrongUsageIsRefused) {
  const std::vector<std::vector<std::string>> wrong = {
      {}, {"-c"}, {"--nope", "a.py"}, {"--runtime", "x", "a.py"}, {"--hang-timeout", "soon", "a.py"}};
  for (const std::vector<std::string>& arguments : wrong) EXPECT_THROW(parse_options(arguments), Error);
}

}  // namespace
}  // namespace pkdb
