#include "dap/adapter.hpp"

#include "dap/serve.hpp"

namespace pkdb::dap {
namespace {

Handlers all_handlers() {
  Handlers all = lifecycle_requests();
  for (Handlers more : {breakpoint_requests(), motion_requests(), stack_requests(), value_requests()})
    all.merge(more);
  return all;
}

// Whatever goes wrong in a request, the program is left as it was.
void answer(Adapter& adapter, const Request& request) {
  static const Handlers kHandlers = all_handlers();
  try {
    if (!request.problem.empty()) throw Error(request.problem);
    const auto handler = kHandlers.find(request.command);
    if (handler == kHandlers.end()) fail("pkdb has no request '{}'", request.command);
    adapter.connection.respond(request, handler->second(adapter, request.arguments));
  } catch (const Error& error) {
    adapter.connection.refuse(request, error.what());
  } catch (const std::exception& error) {
    adapter.connection.refuse(request, std::string("Internal error in pkdb: ") + error.what());
  }
  adapter.console.answer.reset();
  for (auto& [name, body] : std::exchange(adapter.events_after_response, {}))
    adapter.connection.event(name, std::move(body));
}

void follow_targets(Adapter& adapter) {
  if (!adapter.session || adapter.told_of_end) return;
  try {
    adapter.session->targets().advance();
    adapter.session->console().show_answers();
    report_changes(adapter);
  } catch (const std::exception& error) {
    adapter.console.error(error.what());
  }
}

void wait_for_anything(Adapter& adapter) {
  if (!adapter.session || adapter.told_of_end) {
    wait_readable({adapter.connection.fd()}, std::nullopt);
    return;
  }
  Deadline next;
  for (const auto& [rank, view] : adapter.views) {
    if (view.pause_by && (!next || view.pause_by < next)) next = view.pause_by;
  }
  adapter.session->targets().sleep(next, adapter.connection.fd());
}

}  // namespace

Session& Adapter::running_session() {
  if (!session) fail("There is no program yet; send launch or attach first");
  if (session->targets().ended()) fail("The program has ended");
  return *session;
}

Target& Adapter::target_of(int thread_id) {
  Targets& targets = running_session().targets();
  for (const auto& target : targets.all()) {
    if (thread_of(*target) == thread_id) return *target;
  }
  if (group_of(thread_id) == nullptr) fail("There is no thread {}", thread_id);
  return *targets.all()[0];
}

const ThreadGroup* Adapter::group_of(int thread_id) {
  return thread_id >= 2 && static_cast<size_t>(thread_id - 2) < groups.size() ? &groups[thread_id - 2]
                                                                              : nullptr;
}

int Adapter::thread_of(const Target& target) {
  if (target.is_child()) return kChildThreads + static_cast<int>(target.rank());
  const std::vector<uint64_t> ranks = session->targets().numbers();
  return static_cast<int>(std::find(ranks.begin(), ranks.end(), target.rank()) - ranks.begin()) + 1;
}

int Adapter::add_handle(Handle handle) {
  handles[++last_handle] = std::move(handle);
  return last_handle;
}

Handle& Adapter::handle(int id) {
  const auto found = handles.find(id);
  if (found == handles.end()) fail("There is no frame or variable {} at this stop", id);
  return found->second;
}

void Adapter::forget_stop(Target& target) {
  std::erase_if(handles, [&](const auto& entry) { return entry.second.rank == target.rank(); });
  if (!target.is_child()) groups.clear();
  View& view = view_of(target);
  view.stopped = false;
  view.exception = nullptr;
}

int serve(const Installation& installation) {
  Adapter adapter(installation);
  for (std::optional<Request> request; !adapter.finished;) {
    request = adapter.connection.next_request();
    follow_targets(adapter);
    if (request) {
      answer(adapter, *request);
    } else {
      wait_for_anything(adapter);
    }
  }
  return 0;
}

}  // namespace pkdb::dap
