// An HTTP server for one model, without Python. Inputs are float32 or int64, and outputs float32.
#include <httplib.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "register_operators.h"

namespace {

using Json = nlohmann::json;

constexpr size_t kMaxRequestBytes = size_t{64} << 20;

template <typename T>
Ort::Value ToTensor(const Json& input) {
  const auto shape = input.at("shape").get<std::vector<int64_t>>();
  const auto data = input.at("data").get<std::vector<T>>();
  double count = 1;  // checked before allocating, and in a type that cannot wrap around
  for (const int64_t length : shape) count *= static_cast<double>(length);
  if (count != static_cast<double>(data.size())) {
    throw std::invalid_argument("the data of input " + input.at("name").dump() + " does not fit its shape");
  }
  Ort::Value tensor = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(data.begin(), data.end(), tensor.GetTensorMutableData<T>());
  return tensor;
}

Ort::Value Decode(const Json& input) {
  const Json& type = input.at("datatype");
  if (type == "FP32") return ToTensor<float>(input);
  if (type == "INT64") return ToTensor<int64_t>(input);
  throw std::invalid_argument("the datatype must be FP32 or INT64, but is " + type.dump());
}

Json Encode(const std::string& name, const Ort::Value& tensor) {
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) throw std::runtime_error(name + " is not float32");
  const auto* first = tensor.GetTensorData<float>();
  const std::vector<float> data(first, first + info.GetElementCount());
  return {{"name", name}, {"datatype", "FP32"}, {"shape", info.GetShape()}, {"data", data}};
}

Json Infer(Ort::Session& session, const Json& request) {
  std::vector<const char*> input_names;
  std::vector<Ort::Value> inputs;
  for (const Json& input : request.at("inputs")) {
    input_names.push_back(input.at("name").get_ref<const std::string&>().c_str());
    inputs.push_back(Decode(input));
  }
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    const std::string name = session.GetInputNameAllocated(i, Ort::AllocatorWithDefaultOptions()).get();
    if (std::find(input_names.begin(), input_names.end(), name) == input_names.end()) {
      throw std::invalid_argument("the input " + name + " is missing");
    }
  }
  std::vector<Ort::AllocatedStringPtr> owned_names;
  std::vector<const char*> names;
  for (size_t i = 0; i < session.GetOutputCount(); ++i) {
    owned_names.push_back(session.GetOutputNameAllocated(i, Ort::AllocatorWithDefaultOptions()));
    names.push_back(owned_names.back().get());
  }
  const auto results =
      session.Run(Ort::RunOptions(), input_names.data(), inputs.data(), inputs.size(), names.data(), names.size());
  Json outputs = Json::array();
  for (size_t i = 0; i < results.size(); ++i) outputs.push_back(Encode(names[i], results[i]));
  return {{"outputs", outputs}};
}

void Serve(Ort::Session& session, int port) {
  httplib::Server server;
  server.set_payload_max_length(kMaxRequestBytes);
  server.Post("/v2/models/warp/infer", [&](const httplib::Request& request, httplib::Response& response) {
    Json reply;
    try {
      reply = Infer(session, Json::parse(request.body));
    } catch (const std::exception& error) {
      response.status = httplib::StatusCode::BadRequest_400;
      reply = {{"error", error.what()}};
    }
    response.set_content(reply.dump(-1, ' ', false, Json::error_handler_t::replace), "application/json");
  });
  if (!server.listen("127.0.0.1", port)) throw std::runtime_error("cannot listen on port " + std::to_string(port));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: host MODEL PORT ORTOPS_LIBRARY [EXTENSIONS_LIBRARY]\n";
    return 2;
  }
  try {
    const Ort::Env environment;
    Ort::SessionOptions options;
    RegisterOperators(options, argv[3], argv[4]);  // argv[argc] is null
    Ort::Session session(environment, argv[1], options);
    Serve(session, std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << "host: " << error.what() << '\n';
    return 1;
  }
}
