#include "engine/probes/forms.hpp"

#include "support/error.hpp"

namespace pkdb {
namespace {

void find_holes(Json& value, std::vector<Json*>& holes) {
  if (value.is_object() && value.contains("kind") && value["kind"] == "part") return holes.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& inner : value) find_holes(inner, holes);
}

}  // namespace

void apply_form(launches::Variable form, std::vector<launches::Variable>& variables) {
  std::vector<Json*> holes;
  find_holes(form.value, holes);
  if (holes.size() > variables.size()) fail("a thread's record lacks the parts of {}", form.name);
  const size_t first = variables.size() - holes.size();
  for (Json* const hole : holes) {
    Json part = variables.at(first + hole->at("part").get<size_t>()).value;
    for (const char* const key : {"dtype", "constant"}) {
      if (hole->contains(key)) part[key] = (*hole)[key];
    }
    *hole = std::move(part);
  }
  variables.resize(first);
  variables.push_back(std::move(form));
}

}  // namespace pkdb
