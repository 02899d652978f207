#include "engine/load/fingerprint.h"

#include <array>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/tbm/checksums.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

Bytes bytes_of_row(const Tensor& tensor, size_t row, std::vector<float>& weights) {
  weights.resize(tensor.cols);
  decode(tensor, row, 0, tensor.cols, weights.data());
  return {reinterpret_cast<const uint8_t*>(weights.data()), weights.size() * sizeof(float)};
}

/// A conversion may change the other layouts and keep their weights, so those are decoded.
uint64_t checksum_of_weights(const Tensor& tensor) {
  if (input_form(tensor.encoding)) {
    return checksum_of({tensor.values, static_cast<size_t>(stored_bytes(tensor))});
  }
  std::vector<float> weights;
  std::vector<uint64_t> rows(tensor.rows);
  for (size_t row = 0; row < tensor.rows; ++row) {
    const Bytes bytes = bytes_of_row(tensor, row, weights);
    for (float& weight : weights) weight += 0.0F;  // Pruning leaves -0, and packing +0.
    rows[row] = checksum_of(bytes);
  }
  return checksum_of({reinterpret_cast<const uint8_t*>(rows.data()), rows.size() * sizeof rows[0]});
}

/// Whether these are all the members of an aggregate.
template <class Aggregate, class... Members>
constexpr bool kAreAllMembers = requires(const Members&... members) {
  Aggregate{members...};
}
&&!requires(const Members&... members) { Aggregate{members..., {}}; };

static_assert(
    kAreAllMembers<ModelSpec, DecoderSpec, const char*, size_t, bool, bool, TensorNames, Json>,
    "what changes the mathematics belongs in DecoderSpec");

struct Facts {
  template <class Spec>
  requires requires(Spec spec) { spec.fields(); }
  static std::string of(const Spec& spec) {
    const Spec usual;
    return of_fields<Spec>(spec.fields(), usual.fields());
  }

  /// A field at its default is left out, so that a new one keeps earlier sessions valid.
  template <class Spec, class... Fields>
  static std::string of_fields(std::tuple<const Fields&...> own,
                               std::tuple<const Fields&...> usual) {
    static_assert(kAreAllMembers<Spec, Fields...>, "fields() must list every member, in order");
    const auto texts = [](const Fields&... fields) { return std::array{of(fields)...}; };
    const auto own_texts = std::apply(texts, own);
    const auto usual_texts = std::apply(texts, usual);
    std::string text;
    for (size_t i = 0; i < own_texts.size(); ++i) {
      if (own_texts[i] != usual_texts[i]) text += concat(i, '=', own_texts[i], ',');
    }
    return concat('{', text, '}');
  }

  template <class Number>
  requires std::is_scalar_v<Number>
  static std::string of(Number number) {
    if constexpr (std::is_floating_point_v<Number>) return concat(number);
    return concat(static_cast<uint64_t>(number));
  }

  template <class Item>
  static std::string of(const std::optional<Item>& item) {
    return item ? of(*item) : "";
  }

  template <class Item>
  static std::string of(const std::vector<Item>& items) {
    std::string text;
    for (const Item& item : items) text += of(item) + ',';
    return concat('[', text, ']');
  }

  template <class... Kinds>
  static std::string of(const std::variant<Kinds...>& part) {
    return concat(part.index(), std::visit([](const auto& kind) { return of(kind); }, part));
  }
};

/// Its default if the part is of another kind.
template <class Kind, class Kinds>
Kind part_or_default(const Kinds& part) {
  return std::holds_alternative<Kind>(part) ? std::get<Kind>(part) : Kind();
}

std::string rare_version_2_facts(const LayerSpec& layer) {
  const auto attention = part_or_default<AttentionSpec>(layer.mixer);
  const auto delta_net = part_or_default<DeltaNetSpec>(layer.mixer);
  const RopeSpec& rope = attention.rope;
  std::string facts =
      concat(attention.query_growth, rope.blends_whole_pairs ? 'w' : '-', rope.fraction, ' ',
             rope.amplitude, ' ', delta_net.key_heads, delta_net.cycles_key_heads ? 'c' : '-',
             static_cast<int>(part_or_default<MlpSpec>(layer.feed_forward).activation));
  for (const float factor : rope.short_factors) facts += concat(' ', factor);
  for (const float factor : rope.long_factors) facts += concat(' ', factor);
  return facts;
}

std::string version_2_layer_facts(const LayerSpec& layer) {
  const auto attention = part_or_default<AttentionSpec>(layer.mixer);
  const RopeSpec& rope = attention.rope;
  const std::string rare = rare_version_2_facts(layer);
  return concat(attention.heads, ' ', attention.kv_heads, ' ', attention.window, ' ',
                attention.rotates ? 'r' : '-', attention.query_scale, ' ', rope.theta, ' ',
                static_cast<int>(rope.scaling), ' ', rope.factor, ' ', rope.low_frequency_factor,
                ' ', rope.high_frequency_factor, ' ', rope.original_context, ' ',
                layer.norm_epsilon, ' ', layer.residual_scale, '\n',
                rare == rare_version_2_facts({}) ? "" : rare + '\n');
}

}  // namespace

std::string weight_checksums(const Checkpoint& checkpoint) {
  std::string text;
  uint64_t embedding = 0;
  for (const auto& [spec, tensor, make] : checkpoint.tensors) {
    const uint64_t checksum = checksum_of_weights(tensor);
    if (spec.role == Role::embedding) embedding = checksum;
    // A conversion drops a head that only repeats the embedding.
    if (spec.role != Role::head || checksum != embedding) text += concat(checksum, ' ');
  }
  return text;
}

std::string exact_fingerprint(const Checkpoint& checkpoint, ThreadPool& pool) {
  const std::vector<MappedFile>& files = checkpoint.source.archive.files;
  std::vector<std::string> facts(checkpoint.tensors.size());
  pool.for_each(facts.size(), [&](size_t index) {
    const auto& [spec, tensor, make] = checkpoint.tensors[index];
    facts[index] = concat(encoding_name(tensor.encoding), ' ', tensor.encoding.group_size);
    // Such a table has gigabytes, of which an answer reads a few rows.
    const bool is_huge = spec.role == Role::layer_embedding;
    const auto holder =
        std::ranges::find_if(files, [start = tensor.values](const MappedFile& file) {
          return !std::less()(start, file.bytes().data()) &&
                 std::less()(start, file.bytes().data() + file.bytes().size());
        });
    if (const auto status =
            is_huge && holder != files.end() ? os::status_of(holder->path()) : std::nullopt) {
      facts[index] += concat(' ', status->inode, ' ', status->size, ' ', status->changed, ' ',
                             os::write_time(holder->path()));
      return;
    }
    const Sections sizes = section_sizes(tensor.encoding, tensor.rows, tensor.cols);
    for (const auto& [bytes, size] : {std::pair(tensor.values, sizes.values),
                                      {tensor.scales, sizes.scales},
                                      {tensor.masks, sizes.masks}}) {
      if (bytes != nullptr)
        facts[index] += concat(' ', checksum_of({bytes, static_cast<size_t>(size)}));
    }
  });
  std::string all = facts_of(checkpoint.spec);
  for (const std::string& own : facts) all += own + '\n';
  return checksum_text(as_bytes(all));
}

std::string facts_of(const ModelSpec& spec) { return Facts::of<DecoderSpec>(spec); }

std::string version_2_facts(const ModelSpec& spec) {
  std::string facts = concat(spec.embedding_scale, '\n');
  if (spec.norm_offset != 0) facts += concat(spec.norm_offset, '\n');
  for (const LayerSpec& layer : spec.layers) facts += version_2_layer_facts(layer);
  return facts;
}

uint64_t version_1_fingerprint(const Checkpoint& checkpoint) {
  const LayerSpec& layer = checkpoint.spec.layers.front();
  const auto first = part_or_default<AttentionSpec>(layer.mixer);
  std::string facts = concat(first.heads, ' ', first.kv_heads, ' ', first.rope.theta, ' ',
                             first.rope.factor, ' ', layer.norm_epsilon);
  std::vector<float> weights;
  for (const auto& [spec, tensor, make] : checkpoint.tensors) {
    facts +=
        concat(' ', tensor.rows, ' ', checksum_of(bytes_of_row(tensor, tensor.rows / 2, weights)));
  }
  return checksum_of(as_bytes(facts));
}

}  // namespace lacuna
