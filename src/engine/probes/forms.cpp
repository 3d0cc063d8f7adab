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

void apply_form(const Json& form, Json& variables) {
  Json variable = form;
  std::vector<Json*> holes;
  find_holes(variable.at("value"), holes);
  if (holes.size() > variables.size())
    fail("a thread's record lacks the parts of {}", form.value("name", ""));
  const size_t first = variables.size() - holes.size();
  for (Json* const hole : holes) {
    Json part = variables.at(first + hole->at("part").get<size_t>()).at("value");
    if (hole->contains("dtype")) part["dtype"] = (*hole)["dtype"];
    *hole = std::move(part);
  }
  variables.erase(variables.begin() + static_cast<std::ptrdiff_t>(first), variables.end());
  variables.push_back(std::move(variable));
}

}  // namespace pkdb
