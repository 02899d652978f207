#include "engine/load/fingerprint.h"

#include "tests/support/support.h"

namespace lacuna {
namespace {

ModelSpec spec_of_two_layers() {
  ModelSpec spec;
  spec.layers.resize(2);
  spec.layers[1].mixer = DeltaNetSpec();
  return spec;
}

/// Changes each number within a spec in turn, and calls `visit` meanwhile.
template <class Spec>
void with_each_field_changed(Spec& spec, const std::function<void()>& visit) {
  if constexpr (std::is_arithmetic_v<Spec>) {
    const Spec before = std::exchange(spec, static_cast<Spec>(spec == 0 ? 1 : 0));
    visit();
    spec = before;
  } else if constexpr (requires { spec.fields(); }) {
    const auto change = [&visit]<class Field>(const Field& field) {
      with_each_field_changed(const_cast<Field&>(field), visit);
    };
    std::apply([&change](const auto&... fields) { (change(fields), ...); }, spec.fields());
  } else if constexpr (requires { spec.index(); }) {
    std::visit([&visit](auto& part) { with_each_field_changed(part, visit); }, spec);
  } else if constexpr (requires { spec.begin(); }) {
    for (auto& item : spec) with_each_field_changed(item, visit);
  }
}

TEST(Fingerprint, EachFieldOfTheMathematicsChangesItInItsOwnWay) {
  ModelSpec spec = spec_of_two_layers();
  std::set<std::string> seen{facts_of(spec)};
  with_each_field_changed<DecoderSpec>(
      spec, [&] { EXPECT_TRUE(seen.insert(facts_of(spec)).second) << facts_of(spec); });
  EXPECT_GT(seen.size(), 45U);
}

TEST(Fingerprint, HowAModelIsStoredDoesNotChangeIt) {
  ModelSpec other = spec_of_two_layers();
  other.family = "other";
  other.ties_embeddings = true;
  other.names.fused = {&MlpSpec::kGateUp};
  EXPECT_EQ(facts_of(other), facts_of(spec_of_two_layers()));
}

}  // namespace
}  // namespace lacuna
