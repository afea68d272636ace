#include "cpp_ops/ort/shared_domains.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cpp_ops/ort/custom_ops.h"

namespace ortops::ort {
namespace {

// A domain's name and operators.
using Listing = std::pair<std::string, std::vector<const OrtCustomOp*>>;

// A list, because the library holds the addresses as its domains.
thread_local std::list<Listing> listings;

Listing& AsListing(OrtCustomOpDomain* domain) { return *reinterpret_cast<Listing*>(domain); }

OrtCustomOpDomain* SharedDomain(const Listing& listing) {
  // Never destroyed: a domain must outlive every session.
  static auto* const domains = new std::map<Listing, Owned<OrtCustomOpDomain>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Owned<OrtCustomOpDomain>& shared = (*domains)[listing];
  if (!shared) shared = MakeDomain(listing.first.c_str(), listing.second);
  return shared.get();
}

// onnxruntime-extensions lists its Python operators first, and would then loop for ever on ours of the same name.
void RefuseNamesake(const Listing& listing, const OrtCustomOp* op) {
  const std::vector<CustomOp>& ours = CustomOps();
  const bool is_ours = std::any_of(ours.begin(), ours.end(), [&](const CustomOp& each) { return &each == op; });
  if (is_ours || listing.first != kDomain) return;
  const std::string name = op->GetName(op);
  if (std::any_of(Operators().begin(), Operators().end(), [&](const Operator& each) { return name == each.name; })) {
    throw std::runtime_error("onnxruntime-extensions has a Python operator called " + name +
                             ", as ortops has: give it another name, or a domain of its own");
  }
}

OrtApi MakeNotingApi() {
  OrtApi api = Api();
  api.CreateCustomOpDomain = [](const char* name, OrtCustomOpDomain** domain) noexcept {
    return Guarded("ortops", [&] {
      Listing& listing = listings.emplace_back();
      listing.first = name;
      *domain = reinterpret_cast<OrtCustomOpDomain*>(&listing);
    });
  };
  api.CustomOpDomain_Add = [](OrtCustomOpDomain* domain, const OrtCustomOp* op) noexcept {
    return Guarded("ortops", [&] {
      RefuseNamesake(AsListing(domain), op);
      AsListing(domain).second.push_back(op);
    });
  };
  api.AddCustomOpDomain = [](OrtSessionOptions* options, OrtCustomOpDomain* domain) noexcept {
    return Guarded("ortops", [&] { Check(Api().AddCustomOpDomain(options, SharedDomain(AsListing(domain)))); });
  };
  api.ReleaseCustomOpDomain = [](OrtCustomOpDomain* /*domain*/) noexcept {};
  return api;
}

const OrtApi* ORT_API_CALL NotingApi(uint32_t /*version*/) noexcept {
  static const OrtApi api = MakeNotingApi();
  return &api;
}

}  // namespace

Owned<OrtCustomOpDomain> MakeDomain(const char* name, const std::vector<const OrtCustomOp*>& ops) {
  OrtCustomOpDomain* domain = nullptr;
  Check(Api().CreateCustomOpDomain(name, &domain));
  Owned<OrtCustomOpDomain> owned(domain);
  for (const OrtCustomOp* op : ops) Check(Api().CustomOpDomain_Add(domain, op));
  return owned;
}

void AddSharedDomains(OrtSessionOptions* options, const OrtApiBase* api_base, Registration registration) {
  const OrtApiBase noting = {NotingApi, api_base->GetVersionString};
  OrtStatus* const status = registration(options, &noting);
  listings.clear();
  Check(status);
}

}  // namespace ortops::ort
