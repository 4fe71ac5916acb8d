#include "c_api/arrays.hpp"
#include "c_api/options.hpp"
#include "tenon/registry.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

Request request_from(tenon_request request) {
  switch (request) {
    case TENON_WRITE: return Request::write;
    case TENON_IN_PLACE: return Request::in_place;
    case TENON_ADD: return Request::add;
    case TENON_SKIP: return Request::skip;
    default: throw InvalidArgument(std::to_string(request) + " is not a request");
  }
}

std::string lines_of(const std::vector<OperatorInfo>& all) {
  std::string lines;
  for (const OperatorInfo& info : all) lines += info.name + "\n";
  return lines;
}

}  // namespace

tenon_status tenon_call(const char* name, tenon_array* const* inputs, size_t input_count,
                        const tenon_options* attributes, tenon_array** outputs,
                        const tenon_request* requests, size_t output_count) {
  return guard(__func__, [&] {
    Arrays arrays;
    for (const tenon_array* input : span_of(inputs, input_count, "inputs")) {
      arrays.push_back(input != nullptr ? input->value : NDArray());
    }
    OutputList list(outputs, output_count);
    std::vector<Output> targets;
    for (size_t i = 0; i < list.size(); ++i) {
      targets.emplace_back(list.given(i),
                           request_from(requests != nullptr ? requests[i] : TENON_WRITE));
    }
    const Arrays results = call(not_null(name, "name"), arrays, attributes_in(attributes), targets);
    for (size_t i = 0; i < std::min(list.size(), results.size()); ++i) {
      if (targets[i].request != Request::skip) list.deliver(i, results[i]);
    }
  });
}

tenon_status tenon_operator_names(char** text) {
  return guard(__func__, [&] { give_text(lines_of(operators()), text); });
}

tenon_status tenon_composed_function_names(char** text) {
  return guard(__func__, [&] { give_text(lines_of(composed_functions()), text); });
}

tenon_status tenon_operator_signature(const char* name, char** text) {
  return guard(__func__, [&] {
    const OperatorInfo info = operator_info(not_null(name, "name"));
    std::vector<std::string> attributes;
    for (const Attribute& attribute : info.attributes) attributes.push_back(to_string(attribute));
    give_text(info.name + "(" + joined(info.inputs) + (attributes.empty() ? "" : "; ") +
                  joined(attributes) + ") -> " + joined(info.outputs),
              text);
  });
}
