// What the @pk.main of a stock PyKokkos workload is compiled with. Its launches happen in C++, out of the
// agent's sight, so each is made through `launch`, which calls the agent before and after it.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#include <stdexcept>

namespace pkdb::workload {

enum Kind : int64_t { kUnknown, kRange, kMdRange, kTeam };

struct Policy {
  int64_t kind;
  int64_t rank;
  int64_t begin[8];
  int64_t end[8];
};

// `policy` is null once the launch has returned. A nonzero result means that Python has raised an exception.
using Listener = int (*)(int launch, const Policy* policy);

[[maybe_unused]] static Listener listener;

// Kokkos' policies are told apart by their members. The int makes these overloads the first choice.
template <class P, class = typename P::execution_policy>
auto read(Policy& policy, const P& range, int /*preferred*/) -> decltype(void(range.begin())) {
  policy = {kRange, 1, {static_cast<int64_t>(range.begin())}, {static_cast<int64_t>(range.end())}};
}

template <class P, class = typename P::execution_policy>
auto read(Policy& policy, const P& box, int /*preferred*/) -> decltype(void(box.m_lower[0])) {
  policy = {kMdRange, P::rank, {}, {}};
  for (int axis = 0; axis < P::rank; ++axis) {
    policy.begin[axis] = box.m_lower[axis];
    policy.end[axis] = box.m_upper[axis];
  }
}

template <class P, class = typename P::execution_policy>
auto read(Policy& policy, const P& teams, int /*preferred*/) -> decltype(void(teams.league_size())) {
  policy = {kTeam, 2, {}, {teams.league_size(), teams.impl_auto_team_size() ? 0 : teams.team_size()}};
}

template <class Other>
void read(Policy& /*policy*/, const Other& /*argument*/, long /*last resort*/) {}

static inline void announce(int launch, const Policy* policy) {
  if (listener != nullptr && listener(launch, policy) != 0) throw std::runtime_error("interrupted by pkdb");
}

// `run` is Kokkos' parallel_for, parallel_reduce or parallel_scan. `number` says which call of @pk.main it
// is.
template <class Run, class... Arguments>
void launch(int number, Run run, Arguments&&... arguments) {
  Policy policy{};
  (read(policy, arguments, 0), ...);
  announce(number, &policy);
  run(arguments...);
  announce(number, nullptr);
}

}  // namespace pkdb::workload

extern "C" __attribute__((visibility("default"), used)) inline void pkdb_workload_listen(
    pkdb::workload::Listener listener) {
  pkdb::workload::listener = listener;
}
