// The routes of Ollama's API that describe models.
#include <cmath>

#include "formats/base/error.h"
#include "tools/hub/hash.h"
#include "tools/server/ollama_fields.h"
#include "tools/server/routes.h"

namespace lacuna::ollama {
namespace {

using Time = std::chrono::system_clock;

/// The release whose API this one follows. Apps switch features on by it.
constexpr const char* kApiVersion = "0.24.0";

std::string tagged_name(const Offer& offer) {
  return offer.name.find(':') == std::string::npos ? offer.name + ":latest" : offer.name;
}

/// Such as 134.5M.
std::string count_text(uint64_t count) {
  for (const auto& [unit, letter] : {std::pair(1e9, 'B'), {1e6, 'M'}, {1e3, 'K'}}) {
    const double number = static_cast<double>(count) / unit;
    if (number >= 1) return concat(std::round(10 * number) / 10, letter);
  }
  return concat(count);
}

/// A damaged model is described too, since some apps drop their whole list if one fails. A request
/// that runs it is told why it cannot.
ModelFacts facts_if_sound(Catalog& catalog, const Offer& offer, bool wants_vocabulary = false) try {
  return wants_vocabulary ? read_model_facts(offer.path, true) : *catalog.facts_of(offer);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::memory) throw;
  return {};
}

Json details_of(Catalog& catalog, const Offer& offer) {
  ModelFacts facts;
  std::string size;
  if (offer.stored) {
    const JsonField config(offer.stored->config);
    const auto text = [&](const char* key) {
      return config[key].is<std::string>() ? config[key].string() : "";
    };
    facts = {"gguf", text("model_family"), text("file_type")};
    size = text("model_type");
  } else {
    facts = facts_if_sound(catalog, offer);
    size = count_text(facts.parameters);
  }
  return Json::Object{{"parent_model", ""},     {"format", facts.format},
                      {"family", facts.family}, {"families", Json::Array{facts.family}},
                      {"parameter_size", size}, {"quantization_level", facts.weight_type}};
}

Json describe_offer(Catalog& catalog, const Offer& offer, uint64_t bytes) {
  const std::string digest = offer.stored
                                 ? offer.stored->digest
                                 : content_id(offer.identity() + time_text(offer.modified()));
  return Json::Object{{"name", tagged_name(offer)},
                      {"model", tagged_name(offer)},
                      {"size", bytes},
                      {"digest", digest},
                      {"details", details_of(catalog, offer)}};
}

/// A line for each value, with its name in a column of that width.
std::string parameter_lines(const Json& parameters, std::string_view start, size_t width) {
  std::string lines;
  if (parameters.is_null()) return lines;
  for (auto [name, values] : JsonField(parameters).object()) {
    name.resize(std::max(name.size(), width), ' ');
    for (const JsonField& value : JsonField(values).one_or_more(SIZE_MAX)) {
      lines += concat(lines.empty() ? "" : "\n", start, name, ' ', value.value().dump());
    }
  }
  return lines;
}

/// Editors look for `.Suffix` in it, to learn whether the model fills in the middle.
std::string template_of(const Modelfile& modelfile, const TextFacts& text) {
  std::string own = !modelfile.go_template.empty() ? modelfile.go_template
                    : text.can_chat                ? text.chat_template
                                                   : "{{ .Prompt }}";
  const std::vector<std::string>& markers = text.infill_markers;
  if (markers.empty() || own.find(".Suffix") != std::string::npos) return own;
  return concat("{{- if .Suffix }}", markers[0], "{{ .Prompt }}", markers[1], "{{ .Suffix }}",
                markers[2], "{{ else }}", own, "{{ end }}");
}

/// It starts from the model's name, since the paths on the server are none of a client's business.
std::string modelfile_text(const Offer& offer) {
  const Modelfile& modelfile = offer.modelfile();
  std::string text = concat("FROM ", tagged_name(offer), '\n');
  const auto add = [&text](const std::string& command, const std::string& value) {
    if (!value.empty()) text += concat(command, R"( """)", value, "\"\"\"\n");
  };
  add("TEMPLATE", modelfile.go_template);
  add("SYSTEM", modelfile.system);
  if (!modelfile.parameters.is_null())
    text += parameter_lines(modelfile.parameters, "PARAMETER ", 0) + '\n';
  add("LICENSE", modelfile.license);
  for (const Json& message : modelfile.messages) {
    add("MESSAGE " + JsonField(message)["role"].string(""),
        JsonField(message)["content"].string(""));
  }
  return text;
}

Json::Array capabilities_of(const TextFacts& text) {
  if (text.has_pooling) return {"embedding"};
  Json::Array capabilities;
  if (!text.can_generate) return capabilities;
  capabilities.emplace_back("completion");
  if (text.can_chat) capabilities.emplace_back("tools");
  if (!text.infill_markers.empty()) capabilities.emplace_back("insert");
  if (text.can_think) capabilities.emplace_back("thinking");
  return capabilities;
}

Json describe_fully(Catalog& catalog, const Offer& offer, bool is_verbose) {
  const Modelfile& modelfile = offer.modelfile();
  const std::shared_ptr<const TextFacts> text = catalog.text_facts_of(offer);
  ModelFacts facts = facts_if_sound(catalog, offer, is_verbose);
  Json json = Json::Object{
      {"modelfile", modelfile_text(offer)},        {"template", template_of(modelfile, *text)},
      {"details", details_of(catalog, offer)},     {"model_info", std::move(facts.metadata)},
      {"tensors", std::move(facts.tensors)},       {"capabilities", capabilities_of(*text)},
      {"modified_at", time_text(offer.modified())}};
  const auto add = [&json](const char* key, const std::string& value) {
    if (!value.empty()) json.set(key, value);
  };
  add("license", modelfile.license);
  add("system", modelfile.system);
  add("parameters", parameter_lines(modelfile.parameters, "", 30));
  if (!modelfile.messages.empty()) json.set("messages", modelfile.messages);
  return json;
}

}  // namespace

void list_models(Call& call) {
  std::vector<Offer> offers = call.catalog().list();
  std::ranges::stable_sort(offers, std::greater(), &Offer::modified);
  call.send(on_large_stack([&] {
    Json::Array models;
    for (const Offer& offer : offers) {
      models.push_back(describe_offer(call.catalog(), offer, offer.bytes()));
      models.back().set("modified_at", time_text(offer.modified()));
    }
    return Json(Json::Object{{"models", std::move(models)}});
  }));
}

void list_loaded(Call& call) {
  constexpr Registry::Seconds kForEver = std::chrono::years(200);
  call.send(on_large_stack([&] {
    Json::Array models;
    for (const auto& [offer, context, bytes, time_left] : call.services().registry.loaded()) {
      const auto left = std::min(time_left.value_or(kForEver), kForEver);
      Json& model = models.emplace_back(describe_offer(call.catalog(), offer, bytes));
      model.set("expires_at", time_text(Time::now() + std::chrono::ceil<Time::duration>(left)));
      model.set("size_vram", 0);
      model.set("context_length", context);
    }
    return Json(Json::Object{{"models", std::move(models)}});
  }));
}

void show_model(Call& call) {
  std::string name;
  bool is_verbose = false;
  call.read([&](Json& body) {
    name = read_either_name(call, JsonField(body));
    is_verbose = JsonField(body)["verbose"].boolean(false);
  });
  const Offer offer = call.catalog().require(name);
  const std::string text = on_large_stack([&] {
    const std::lock_guard turn(call.services().show_turn);
    return describe_fully(call.catalog(), offer, is_verbose).dump();
  });
  MemoryBudget::Lease lease(*call.services().budget);
  lease.cover(text.size());
  call.http().send(200, kJsonType, text);
}

void show_version(Call& call) { call.send(Json::Object{{"version", kApiVersion}}); }

}  // namespace lacuna::ollama
