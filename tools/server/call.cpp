#include "tools/server/call.h"

#include "tools/server/fields.h"

namespace lacuna {
namespace {

/// So soon is it seen that a client has left.
constexpr std::chrono::milliseconds kPatience{50};

/// Ends a body's turn, which must not last through a model's loading.
struct ModelIsComing {};

/// Behind a proxy, only its headers tell clients apart. Whoever forges them is still held to the
/// caches of their own address.
std::string client_of(const Exchange& http) {
  return concat(http.peer_address(), ' ', http.header("X-Forwarded-For"), ' ',
                http.header("X-Real-IP"));
}

size_t context_in(const Modelfile& modelfile) {
  const Json* context = modelfile.parameters.find("num_ctx");
  const int64_t* tokens = context != nullptr ? context->get<int64_t>() : nullptr;
  return tokens != nullptr ? static_cast<size_t>(std::clamp<int64_t>(*tokens, 0, INT32_MAX)) : 0;
}

void add_usage(const lacuna_result& more, lacuna_result& usage) {
  usage.prompt_tokens += more.prompt_tokens;
  usage.cached_tokens += more.cached_tokens;
  usage.generated_tokens += more.generated_tokens;
  usage.prompt_seconds += more.prompt_seconds;
  usage.generation_seconds += more.generation_seconds;
}

}  // namespace

Call::Call(Services& services, Exchange& http, CallRecord& record, std::string path_argument)
    : services_(services), http_(http), record_(record), path_argument_(std::move(path_argument)) {}

Call::~Call() {
  if (is_admitted_) --services_.admitted;
}

void Call::read(const std::function<void(Json& body)>& use) {
  const Intake::Body body(services_.intake, http_);
  const auto parse_and_use = [&](std::string_view text) {
    Json json = parse_body(text, services_.registry.longest_context());
    use(json);
  };
  try {
    body.read(parse_and_use);
  } catch (const ModelIsComing&) {
    // Only the text waits, since the budget knows of nothing else.
    await_model();
    body.read(parse_and_use);
  }
}

Offer Call::find_offer(std::string_view name) const {
  if (catalog().only() == nullptr) return catalog().require(name);
  return catalog().find(name).value_or(*catalog().only());
}

void Call::admit() {
  if (std::exchange(is_admitted_, true) || ++services_.admitted <= services_.max_admitted()) return;
  --services_.admitted;
  is_admitted_ = false;
  throw ApiError(429, "the queue is full; try again", "", "rate_limit_exceeded");
}

const ServedModel& Call::use_model(const Json& body, Registry::Wishes wishes) {
  const JsonField json(body);
  if (!claim_) {
    const bool takes_anything = catalog().only() != nullptr && !json["model"].is<std::string>();
    const std::string name = takes_anything ? "" : json["model"].string("");
    Offer offer = find_offer(name);
    is_named_ = catalog().only() == nullptr || catalog().find(name);
    record_.model = offer.name;
    if (wishes.context == 0) wishes.context = context_in(offer.modelfile());
    admit();
    claim_.emplace(services_.registry, std::move(offer), wishes);
    if (!claim_->is_granted()) throw ModelIsComing{};
  }
  const ServerOptions& options = services_.options;
  const Offer& offer = claim_->offer();
  Modelfile modelfile{options.system.empty() ? offer.modelfile().system : options.system,
                      offer.modelfile().messages};
  return served_.emplace(
      ServedModel{.model = claim_->model(),
                  .name = offer.name,
                  .is_named = is_named_,
                  .context = claim_->dispatcher().context(),
                  .defaults = options.sampling_of(claim_->model(), offer.modelfile()),
                  .modelfile = std::move(modelfile),
                  .forbids_thinking = options.forbids_thinking,
                  .client = client_of(http_)});
}

void Call::await_model() {
  Stopwatch loading;
  while (true) {
    try {
      if (claim_->await(kPatience)) break;
    } catch (const std::exception& error) {
      throw ApiError(500, concat("cannot load ", quote(claim_->offer().name), ": ",
                                 with_flag_names(error.what())));
    }
    http_.expect_client("");
  }
  record_.load_seconds = loading.lap();
}

void Call::submit(CompletionRequest request) {
  awaited_ends_ = request.choices;
  record_.dropped_messages = request.dropped_messages;
  ticket_.emplace(claim_->dispatcher(), std::move(request), services_.budget);
}

void Call::submit(EmbeddingsRequest request) {
  awaited_ends_ = request.inputs.size();
  ticket_.emplace(claim_->dispatcher(), std::move(request), services_.budget);
}

void Call::answer(Reply&& reply) {
  if (!ticket_->is_streamed()) {
    follow(reply, false);
    const std::string text = reply.take_whole();
    // A client that reads slowly must not keep the model from leaving.
    served_.reset();
    claim_.reset();
    return http_.send(200, kJsonType, text);
  }
  http_.begin_stream(reply.stream_kind().media_type);
  try {
    reply.begin_stream();
    follow(reply, true);
    reply.finish_stream();
  } catch (const std::exception&) {
    reply.fail_stream(note_failure());
  }
  http_.send_piece(reply.take_emitted());
}

ApiError Call::note_failure() {
  ApiError error = current_api_error();
  if (error.status() == kClientLeft) throw;
  record_.note(error);
  return error;
}

void Call::follow(Reply& reply, bool is_streamed) try {
  while (awaited_ends_ != 0 && !reply.has_had_enough()) {
    if (is_streamed) http_.send_piece(reply.take_emitted());
    http_.expect_client(reply.stream_kind().filler);
    for (const Delta& delta : ticket_->collect(kPatience)) {
      if (delta.end) {
        add_usage(*delta.end, record_.usage);
        --awaited_ends_;
      }
      reply.add(delta);
    }
  }
  ticket_->cancel();
} catch (const Exception& error) {
  if (error.status() == LACUNA_IO_ERROR) claim_->retire_model();
  throw current_api_error();  // So nothing reads the dispatcher's exception after the ticket's end.
}

}  // namespace lacuna
