// A diagnosis in words, and as the JSON of --report. docs/hangs-and-faults.md has both forms.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"

namespace pkdb {

inline constexpr int kReportFormat = 1;

// Whether torch.compile wrote the group's kernel.
bool is_generated(SharedState& shared, const StackGroup& group);

// Whole lines.
std::string describe_diagnosis(SharedState& shared, const Diagnosis& diagnosis);
std::string describe_groups(const SharedState& shared, const Diagnosis& diagnosis, size_t most);
// "gather, block (11,0,0), thread (32,0,0)"
std::string describe_thread(const StackGroup& group, uint64_t thread);

Json diagnosis_as_json(SharedState& shared, const Diagnosis& diagnosis);
// A failed check, with the same keys. docs/checks.md lists them.
Json finding_as_json(SharedState& shared, KernelStop& stop, const Finding& finding);
Json finding_as_json(const agent::Found& found, const std::string& text);
// Adds an entry, and writes the file again. If it cannot, that is an error on the console.
void add_to_report(SharedState& shared, Json entry, const std::string& file);
// Replaces the file. Throws Error if it cannot be written.
void write_report(const std::string& file, const std::vector<Json>& diagnoses, const Json& verdict = nullptr);

}  // namespace pkdb
