#include "fabric/dialect/embeddings.hpp"

#include "fabric/dialect/json.hpp"

namespace linegate::dialect {

Expected<EmbeddingsRequest> read_embeddings(std::string_view body) {
  EmbeddingsRequest request;
  std::string_view format = "float";
  std::size_t count = 0;
  bool has_other_input = false;
  const auto add_input = [&](json::Value& item) {
    if (!json::is(item, json::Type::string)) {
      has_other_input = true;
    } else if (++count <= EmbeddingsRequest::inputs_max) {
      request.inputs.push_back(json::raw_string(item));
    }
  };
  try {
    json::Document document{body};
    json::Value root = document.root();
    json::for_each_member(root, [&](std::string_view key, json::Value& value) {
      if (json::is(value, json::Type::null)) return;
      if (key == "input") json::is(value, json::Type::array) ? json::for_each_item(value, add_input) : add_input(value);
      if (key == "encoding_format") format = json::raw_string(value);
      if (key == "dimensions") request.dimensions = value.get_uint64().value();
    });
  } catch (const simdjson::simdjson_error&) {
    return failure(R"("encoding_format" must be a string, and "dimensions" a whole number.)");
  }
  // Clients that send numbers have counted them with OpenAI's vocabulary, so they would stand for other words here.
  if (has_other_input) return failure(R"("input" must be text or a list of texts; this model takes no token numbers.)");
  if (count == 0 || count > EmbeddingsRequest::inputs_max) {
    return failure(R"("input" must have from 1 to {} texts.)", EmbeddingsRequest::inputs_max);
  }
  if (format != "float" && format != "base64") return failure(R"("encoding_format" must be "float" or "base64".)");
  request.wants_base64 = format == "base64";
  return request;
}

}  // namespace linegate::dialect
