#include "engine/generate/saved_session.h"

#include <algorithm>

namespace lacuna {
namespace {

constexpr std::array<char, 4> kStateMagic{'L', 'C', 'S', 'T'};
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t fingerprint;
  uint32_t cache_type;
  uint32_t token_count;
};
static_assert(sizeof(Header) == 24);

}  // namespace

void save_state(Sequence& sequence, const std::function<uint8_t*(size_t)>& allocate) {
  const Tokens tokens = sequence.tokens();
  const Bytes cache = sequence.cache_bytes();
  const Header header{kStateMagic, kVersion, sequence.model().fingerprint(),
                      static_cast<uint32_t>(sequence.cache_type()),
                      static_cast<uint32_t>(tokens.size())};
  const size_t size = sizeof header + tokens.size_bytes() + cache.size();
  uint8_t* state = allocate(size + sizeof(uint64_t));
  store(state, header);
  std::memcpy(state + sizeof header, tokens.data(), tokens.size_bytes());
  std::ranges::copy(cache, state + sizeof header + tokens.size_bytes());
  store(state + size, checksum_of({state, size}));
}

void restore_state(Sequence& sequence, Bytes state) {
  if (state.size() < sizeof(Header) + sizeof(uint64_t) ||
      load<Header>(state.data()).magic != kStateMagic) {
    fail(ErrorKind::malformed, "these bytes are not a saved session");
  }
  const auto header = load<Header>(state.data());
  if (header.version != kVersion) {
    fail(ErrorKind::unsupported, "the saved session has version ", header.version,
         "; a newer Lacuna may read it");
  }
  const Bytes checked = state.first(state.size() - sizeof(uint64_t));
  const Bytes body = checked.subspan(sizeof header);
  if (checksum_of(checked) != load<uint64_t>(&state[checked.size()]) ||
      header.token_count > body.size() / sizeof(Token)) {
    fail(ErrorKind::malformed, "the saved session is damaged or truncated: its checksum is wrong");
  }
  if (header.fingerprint != sequence.model().fingerprint()) {
    fail(ErrorKind::invalid_argument, "the session was saved with another model");
  }
  if (header.cache_type != static_cast<uint32_t>(sequence.cache_type())) {
    fail(ErrorKind::invalid_argument, "the session was saved with another type of KV cache");
  }
  std::vector<Token> tokens(header.token_count);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = load<Token>(&body[i * sizeof(Token)]);
  sequence.adopt(tokens, body.subspan(tokens.size() * sizeof(Token)));
}

}  // namespace lacuna
