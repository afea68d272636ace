#include "cpp_ops/ort/shared_domains.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cpp_ops/ort/custom_ops.h"
#include "cpp_ops/ort/find_domain.h"

namespace ortops::ort {
namespace {

using Ops = std::vector<const OrtCustomOp*>;

// By domain. The other library holds the addresses of the lists as its domains.
thread_local std::map<std::string, Ops> noted;

const OrtApi* ORT_API_CALL NotingApi(uint32_t /*version*/) noexcept {
  static const OrtApi noting = [] {
    OrtApi api = Api();
    api.CreateCustomOpDomain = [](const char* name, OrtCustomOpDomain** domain) noexcept {
      return Guarded("ortops", [&] { *domain = reinterpret_cast<OrtCustomOpDomain*>(&noted[name]); });
    };
    api.CustomOpDomain_Add = [](OrtCustomOpDomain* domain, const OrtCustomOp* op) noexcept {
      return Guarded("ortops", [&] { reinterpret_cast<Ops*>(domain)->push_back(op); });
    };
    api.AddCustomOpDomain = [](OrtSessionOptions*, OrtCustomOpDomain*) noexcept -> OrtStatus* { return nullptr; };
    api.ReleaseCustomOpDomain = [](OrtCustomOpDomain*) noexcept {};
    return api;
  }();
  return &noting;
}

void AddOurs(Ops& ops) {
  for (const OrtCustomOp* op : ops) {
    const std::string name = op->GetName(op);
    for (const Operator& ours : Operators()) {
      if (name != ours.name) continue;
      throw std::runtime_error("onnxruntime-extensions has a Python operator called " + name +
                               ", as ortops has: give it another name, or a domain of its own");
    }
  }
  for (const CustomOp& op : CustomOps()) ops.push_back(&op);
}

std::mutex domains_mutex;

auto& Domains() {
  // Never destroyed: a domain must outlive every session.
  static auto* const domains = new std::map<std::pair<std::string, Ops>, Owned<OrtCustomOpDomain>>;
  return *domains;
}

void AddDomain(OrtSessionOptions* options, const std::string& name, const Ops& ops) {
  const std::scoped_lock lock(domains_mutex);
  Owned<OrtCustomOpDomain>& shared = Domains()[{name, ops}];
  if (!shared) {
    OrtCustomOpDomain* domain = nullptr;
    Check(Api().CreateCustomOpDomain(name.c_str(), &domain));
    Owned<OrtCustomOpDomain> made(domain);
    for (const OrtCustomOp* op : ops) Check(Api().CustomOpDomain_Add(domain, op));
    shared = std::move(made);
  }
  Check(Api().AddCustomOpDomain(options, shared.get()));
}

}  // namespace

void AddSharedDomains(OrtSessionOptions* options, const OrtApiBase* api_base, Registration other) {
  std::map<std::string, Ops> domains;
  if (other != nullptr) {
    const OrtApiBase noting = {NotingApi, api_base->GetVersionString};
    OrtStatus* const status = other(options, &noting);
    domains.swap(noted);
    Check(status);
  }
  AddOurs(domains[kDomain]);
  for (const auto& [name, ops] : domains) AddDomain(options, name, ops);
}

bool HasOurOperators(const OrtSessionOptions* options) {
  const OrtCustomOpDomain* const domain = FindDomain(options);
  if (domain == nullptr) return false;
  const std::scoped_lock lock(domains_mutex);
  if (std::any_of(Domains().begin(), Domains().end(), [&](const auto& each) { return each.second.get() == domain; }))
    return true;
  throw std::runtime_error("the domain is taken");
}

}  // namespace ortops::ort
