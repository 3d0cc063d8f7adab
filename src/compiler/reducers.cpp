// A workunit's accumulator under `reducer=`: a number, or a record such as MaxLoc's `val` and `loc`.
#include <algorithm>

#include "compiler/translator.hpp"

namespace pkdb::compiler {

// `number` is what the parameter's annotation says.
Type Translator::accumulator_type(const Type& number, const Node& parameter) const {
  const std::string& reducer = request_["reducer"].text;
  const bool on_bits = reducer == "BAnd" || reducer == "BOr";
  if (on_bits ? !is_integer(number.dtype)
              : is_complex(number.dtype) && reducer != "Sum" && reducer != "Prod") {
    refuse(parameter, "{0} is {1}, which pk.{2} cannot reduce; annotate it as in `{0}: pk.Acc[{3}]`",
           parameter["name"].text, describe(number), reducer, on_bits ? "int" : "float");
  }
  if (request_["reducer_fields"].items.empty()) return number;
  Type record{Type::Kind::Record, number.dtype};
  record.reducer = reducer;
  return record;
}

Value Translator::record_field(const Value& record, const Node& attribute) const {
  const std::string& name = attribute["attr"].text;
  const std::vector<Node>& fields = request_["reducer_fields"].items;
  if (std::none_of(fields.begin(), fields.end(), [&](const Node& field) { return field.text == name; })) {
    refuse_whole_record(attribute["value"]);
  }
  return {Type::number(name.ends_with("loc") ? Dtype::Int32 : record.type.dtype), record.code + "." + name,
          true};
}

void Translator::refuse_whole_record(const Node& record) const {
  std::vector<std::string> fields;
  for (const Node& field : request_["reducer_fields"].items)
    fields.push_back(spelling(record) + "." + field.text);
  refuse(record, "{} is an accumulator of pk.{}; use its fields: {}", spelling(record),
         request_["reducer"].text, listed(fields));
}

}  // namespace pkdb::compiler
