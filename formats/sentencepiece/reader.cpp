#include "formats/sentencepiece/reader.h"

#include <cmath>

#include "formats/base/error.h"
#include "formats/base/file_kind.h"

namespace lacuna {
namespace {

/// Steps through the fields of one message.
class ProtoFields {
 public:
  explicit ProtoFields(std::string_view message) : rest_(message) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t key = take_varint();
    number_ = key >> 3;
    wire_type_ = key & 7;
    if (number_ == 0) refuse();
    switch (wire_type_) {
      // clang-format off
      case kVarint: integer_ = take_varint(); break;
      case kEightBytes: bytes_ = take(8); break;
      case kCounted: bytes_ = take(take_varint()); break;
      case kFourBytes: bytes_ = take(4); break;
      default: refuse();
        // clang-format on
    }
    return true;
  }

  [[nodiscard]] uint64_t number() const { return number_; }
  [[nodiscard]] uint64_t integer() const {
    if (wire_type_ != kVarint) refuse();
    return integer_;
  }
  [[nodiscard]] std::string_view text() const {
    if (wire_type_ != kCounted) refuse();
    return bytes_;
  }
  [[nodiscard]] float real() const {
    if (wire_type_ != kFourBytes) refuse();
    return load<float>(as_bytes(bytes_).data());
  }

 private:
  static constexpr uint64_t kVarint = 0, kEightBytes = 1, kCounted = 2, kFourBytes = 5;

  [[noreturn]] void refuse() const {
    fail(ErrorKind::malformed, "the file is damaged, or is no SentencePiece model: a field has ",
         "the number ", number_, " and the wire type ", wire_type_);
  }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) {
      fail(ErrorKind::malformed, "the file is truncated or damaged: a field needs ", size,
           " bytes, and ", rest_.size(), " are left");
    }
    const std::string_view taken = rest_.substr(0, static_cast<size_t>(size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    fail(ErrorKind::malformed, "the file is damaged: a number has more than 10 bytes");
  }

  std::string_view rest_;
  uint64_t number_ = 0;
  uint64_t wire_type_ = 0;
  uint64_t integer_ = 0;
  std::string_view bytes_;
};

Piece read_piece(std::string_view message, size_t id) {
  enum Field { kText = 1, kScore = 2, kType = 3 };
  Piece piece{};
  uint64_t type = 1;
  for (ProtoFields field(message); field.next();) {
    if (field.number() == kText) piece.text = field.text();
    if (field.number() == kScore) piece.score = field.real();
    if (field.number() == kType) type = field.integer();
  }
  if (type == 0 || type > static_cast<uint64_t>(PieceType::byte) || std::isnan(piece.score)) {
    fail(ErrorKind::malformed, "the file is damaged: piece ", id, " has the type ", type,
         " and the score ", piece.score);
  }
  piece.type = static_cast<PieceType>(type);
  return piece;
}

[[noreturn]] void refuse_setting(std::string_view setting) {
  fail(ErrorKind::unsupported, "SentencePiece's ", setting, " is not implemented");
}

void read_trainer_spec(std::string_view message, SentencePieceModel& model) {
  enum Field { kModelType = 3, kSpaceAsSuffix = 24, kUnk = 45, kBos = 46, kEos = 47 };
  constexpr std::string_view kModelTypes[] = {"unknown", "Unigram", "BPE", "word", "char"};
  std::string_view type = "Unigram";
  for (ProtoFields field(message); field.next();) {
    if (field.number() == kModelType) {
      type = kModelTypes[field.integer() < std::size(kModelTypes) ? field.integer() : 0];
    }
    if (field.number() == kSpaceAsSuffix && field.integer() != 0) {
      refuse_setting("treat_whitespace_as_suffix");
    }
    if (field.number() == kUnk) model.unk_piece = field.text();
    if (field.number() == kBos) model.bos_piece = field.text();
    if (field.number() == kEos) model.eos_piece = field.text();
  }
  if (type != "BPE") refuse_setting(concat("model type ", quote(type)));
}

void read_normalizer_spec(std::string_view message, SentencePieceModel& model) {
  enum Field { kName = 1, kRules = 2, kDummyPrefix = 3, kExtraSpaces = 4, kEscapesSpaces = 5 };
  std::string_view name;
  bool has_rules = false;
  for (ProtoFields field(message); field.next();) {
    if (field.number() == kName) name = field.text();
    if (field.number() == kRules) has_rules = !field.text().empty();
    if (field.number() == kDummyPrefix) model.adds_dummy_prefix = field.integer() != 0;
    if (field.number() == kExtraSpaces) model.removes_extra_spaces = field.integer() != 0;
    if (field.number() == kEscapesSpaces && field.integer() == 0) {
      refuse_setting("escape_whitespaces=false");
    }
  }
  if (has_rules) refuse_setting(concat("normalizer ", quote(name)));
}

}  // namespace

SentencePieceModel read_sentencepiece(Bytes file) {
  enum Field { kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3 };
  refuse_foreign_file(file, "a SentencePiece model");
  // Llama 3 gives this name to a list of tokens in Base64, the first of which is "!".
  if (as_text(file).starts_with("IQ== 0")) {
    fail(ErrorKind::unsupported, "it is a tiktoken file, which is not implemented; ",
         "use the model's tokenizer.json");
  }
  SentencePieceModel model;
  bool has_trainer = false;
  bool has_normalizer = false;
  for (ProtoFields field(as_text(file)); field.next();) {
    if (field.number() == kPiece) {
      if (model.pieces.size() == kMaxPieces) {
        fail(ErrorKind::unsupported, "it has more than the limit of ", kMaxPieces, " pieces");
      }
      model.pieces.push_back(read_piece(field.text(), model.pieces.size()));
    } else if (field.number() == kTrainerSpec) {
      read_trainer_spec(field.text(), model);
      has_trainer = true;
    } else if (field.number() == kNormalizerSpec) {
      read_normalizer_spec(field.text(), model);
      has_normalizer = true;
    }
  }
  // The settings come last, so this notices a cut that falls between two pieces.
  if (model.pieces.empty() || !has_trainer || !has_normalizer) {
    fail(ErrorKind::malformed, "the file is truncated or damaged: expected pieces and then their ",
         "settings, but it ends after ", model.pieces.size(), " pieces");
  }
  return model;
}

}  // namespace lacuna
