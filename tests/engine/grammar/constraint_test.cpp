#include "engine/compress/random_model.h"
#include "engine/schedule/scheduler.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

/// A token for each ASCII character, and the markers as control tokens. The template only shows
/// its `sign`, and ends the prompt with `opening`.
TextCodec codec_with(const std::string& sign, const Json::Array& markers = {},
                     const std::string& opening = "") {
  Json::Object vocabulary{{"\n", 0}};
  for (char letter = ' '; letter <= '~'; ++letter) {
    vocabulary.emplace_back(std::string(1, letter), vocabulary.size());
  }
  Json::Array added{Json::Object{{"content", "</s>"}, {"special", true}}};
  for (const Json& marker : markers) {
    added.emplace_back(Json::Object{{"content", marker}, {"special", true}});
  }
  const Json model =
      Json::Object{{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::Array{}}};
  const Json tokenizer = Json::Object{
      {"added_tokens", added}, {"model", model}, {"decoder", Json::Object{{"type", "Fuse"}}}};
  return TextCodec({.tokenizer = tokenizer.dump(),
                    .chat_template = concat("{#", sign, "#}{{ messages[-1].content }}", opening),
                    .named_tokens = {{"eos_token", "</s>"}}});
}

ConstraintState::Settings settings_for(const std::string& fields, const TextCodec& codec) {
  const Json json =
      Json::parse(concat(R"({"messages": [{"role": "user", "content": "?"}], )", fields, '}'));
  const ChatRequest request = read_chat_request(JsonField(json));
  return {std::make_shared<Constraint>(
              compile_constraint(request, codec.encode_request(request, 0).text, codec)),
          std::make_shared<TokenIndex>(codec.tokenizer(), codec.tokenizer().size())};
}

/// Writes parts as "text", "(thinking)" and " name:arguments".
struct Transcript {
  void add(const std::vector<AnswerPart>& parts) {
    for (const AnswerPart& part : parts) {
      if (part.kind == PartKind::thinking) thinking += part.bytes;
      if (part.kind == PartKind::call) rest += ' ' + part.bytes + ':';
      if (part.kind == PartKind::text || part.kind == PartKind::arguments) rest += part.bytes;
    }
  }
  [[nodiscard]] std::string text() const {
    return thinking.empty() ? rest : concat('(', thinking, ')', rest);
  }

  std::string thinking;
  std::string rest;
};

/// What the state makes of an answer, or where it stops it.
std::string constrained(const TextCodec& codec, const std::string& fields,
                        const std::string& answer) {
  const Token stop = codec.stop_tokens()[0];
  ConstraintState state(settings_for(fields, codec), codec.tokenizer(), {stop}, false);
  Transcript transcript;
  const auto allows = [&](Token token) {
    std::vector<float> logits(codec.tokenizer().size());
    logits[token] = 1;
    const TokenSet* allowed = state.token_mask(logits);
    return (allowed == nullptr || allowed->has(token)) &&
           (state.forced() == kNoToken || state.forced() == token);
  };
  std::string written;
  for (const Token token : codec.tokenizer().encode(answer, {})) {
    if (!allows(token)) return "stopped after " + written;
    written += text_part(token, codec.tokenizer()).bytes;
    transcript.add(state.accept(token));
  }
  if (!allows(stop)) return "unfinished";
  transcript.add(state.finish(true));
  return transcript.text();
}

constexpr const char* kTwoTools = R"("tools": [
    {"function": {"name": "set", "strict": true, "parameters": {"type": "object", "properties": {
      "label": {"type": ["string", "null"]}, "on": {"type": "boolean"},
      "parts": {"type": "array", "items": {"type": "object"}}}, "required": ["label"]}}},
    {"function": {"name": "set.all"}}])";
constexpr const char* kFirstCall =
    R"( set:{"label": "a'\")}", "on": true, "parts": [{"k": -1.5}]})";

struct FormatCase {
  const char* sign;
  Json::Array markers;
  std::string answer;
};

std::vector<FormatCase> format_cases() {
  const std::string arguments = std::string(kFirstCall).substr(5);
  const std::string first = R"({"name": "set", "arguments": )" + arguments + '}';
  const std::string second = R"({"name": "set.all", "arguments": {}})";
  const std::string hermes =
      concat("<tool_call>\n", first, "\n</tool_call>\n<tool_call>\n", second, "\n</tool_call>");
  return {
      {"<tool_call>", {"<tool_call>", "</tool_call>"}, hermes},
      {"Reasoning Mode: ", {}, hermes},
      {"", {}, concat("<tool_call>[", first, ", ", second, "]</tool_call>")},
      {"[TOOL_CALLS]", {"[TOOL_CALLS]"}, concat("[TOOL_CALLS][", first, ", ", second, ']')},
      {"[ARGS]",
       {"[TOOL_CALLS]", "[ARGS]"},
       concat("[TOOL_CALLS]set[ARGS]", arguments, "[TOOL_CALLS]set.all[ARGS]{}")},
      {"<parameter=",
       {"<tool_call>", "</tool_call>"},
       "<tool_call>\n<function=set>\n<parameter=label>\na'\")}\n</"
       "parameter>\n<parameter=on>\nTrue\n"
       "</parameter>\n<parameter=parts>\n[{\"k\": -1.5}]\n</parameter>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=set.all>\n</function>\n</tool_call>"},
      {"<|tool_call>",
       {"<|tool_call>", "<tool_call|>", R"(<|"|>)"},
       R"(<|tool_call>call:set{label:<|"|>a'")}<|"|>,on:true,parts:[{k:-1.5}]}<tool_call|>)"
       "<|tool_call>call:set.all{}<tool_call|>"},
      {"List of tools: ",
       {"<|tool_call_start|>", "<|tool_call_end|>"},
       R"(<|tool_call_start|>[set(label='a\'")}', on=True, parts=[{'k': -1.5}]), set.all()])"
       "<|tool_call_end|>"},
  };
}

TEST(ToolCalls, EachFormatGivesTheSameCalls) {
  const std::string calls = concat(kFirstCall, " set.all:{}");
  for (const auto& [sign, markers, answer] : format_cases()) {
    SCOPED_TRACE(sign);
    const TextCodec codec = codec_with(sign, markers);
    const std::string required = concat(kTwoTools, R"(, "tool_choice": "required")");
    EXPECT_EQ(constrained(codec, kTwoTools, "Well.\n" + answer), "Well." + calls);
    EXPECT_EQ(constrained(codec, required, answer), calls);
    EXPECT_EQ(constrained(codec, kTwoTools, "a <b> [c] \n"), "a <b> [c] \n");
    EXPECT_EQ(constrained(codec, required, "Well."), "stopped after ");
    EXPECT_EQ(constrained(codec, kTwoTools, answer.substr(0, answer.find("label"))), "unfinished");
    for (const char* other : {R"(, "parallel_tool_calls": false)", R"(, "tool_choice": "none")",
                              R"(, "tool_choice": {"function": {"name": "set.all"}})"}) {
      EXPECT_THAT(constrained(codec, concat(kTwoTools, other), answer), HasSubstr("stopped after"));
    }
  }
}

struct FittingJudge : CallJudge {
  explicit FittingJudge(const Constraint& judged) : constraint(judged) {}

  std::optional<Call> fit(std::string_view name, const Json& arguments) override {
    return fit_call(constraint.tools, name, arguments,
                    constraint.layout.calls->notation.has_bare_strings);
  }
  bool is_calls(std::string_view /*text*/) override { return false; }

  const Constraint& constraint;
};

TEST(ToolCalls, AreReadTheSameHoweverTheAnswerIsCut) {
  std::mt19937 random = seeded(1);
  for (const auto& [sign, markers, calls] : format_cases()) {
    const auto constraint =
        settings_for(kTwoTools, codec_with(concat(sign, "<think>"), markers)).compiled;
    const std::string answer = "\n<think>\na <\n\nb\n</think>\n\nWell <.\n" + calls;
    for (size_t longest = 1; longest < answer.size(); ++longest) {
      AnswerLayout layout = constraint->layout;
      layout.holds_calls = longest % 2 == 0;
      FittingJudge judge(*constraint);
      AnswerReader reader(layout, judge);
      Transcript transcript;
      for (size_t at = 0, size = 0; at < answer.size(); at += size) {
        size = 1 + random() % longest;
        transcript.add(reader.push(answer.substr(at, size)));
      }
      transcript.add(reader.finish(true));
      ASSERT_EQ(transcript.text(), concat("(a <\n\nb)Well <.", kFirstCall, " set.all:{}")) << sign;
    }
  }
}

TEST(ToolCalls, AStringWithoutQuotesGetsItsTypeFromTheSchema) {
  const TextCodec codec = codec_with("<parameter=");
  const auto call = [&](const char* label) {
    return constrained(codec, kTwoTools,
                       concat("<tool_call>\n<function=set>\n<parameter=label>\n", label,
                              "\n</parameter>\n</function>\n</tool_call>"));
  };
  EXPECT_EQ(call("12"), R"( set:{"label": "12"})");
  EXPECT_EQ(call("None"), R"( set:{"label": null})");
  EXPECT_EQ(call("a\n</function>"), R"( set:{"label": "a\n</function>"})");
}

TEST(ToolCalls, ANameThatAFormatCannotHaveIsRefused) {
  const std::string tools =
      R"("tools": [{"function": {"name": "f", "parameters": {"required": ["dc:title"]}}}])";
  EXPECT_EQ(constrained(codec_with("List of tools: "), tools,
                        "<|tool_call_start|>[f(dc:title=1)]<|tool_call_end|>"),
            R"( f:{"dc:title": 1})");
  EXPECT_THAT(error_of([&] { settings_for(tools, codec_with("<|tool_call>")); }),
              HasSubstr("\"dc:title\""));
}

TEST(ToolCalls, LlamasCallIsBareJsonAtTheStart) {
  const TextCodec codec = codec_with(R"("parameters": dictionary)", {"<|python_tag|>"});
  const std::string call = R"({"name": "set.all", "parameters": {}})";
  EXPECT_EQ(constrained(codec, kTwoTools, call), " set.all:{}");
  EXPECT_EQ(constrained(codec, kTwoTools, "<|python_tag|>" + call), " set.all:{}");
  EXPECT_EQ(constrained(codec, kTwoTools, "As in " + call), "As in " + call);
  const std::string with_schema = concat(kTwoTools, R"(, "json_schema": {"type": "object"})");
  EXPECT_EQ(constrained(codec, with_schema, call), " set.all:{}");
  EXPECT_EQ(constrained(codec, with_schema, R"({"name": "Bo"})"), R"({"name": "Bo"})");
}

TEST(Thinking, ComesBeforeTheSchema) {
  const std::string schema = R"("json_schema": {"type": "integer"})";
  const TextCodec chooses = codec_with("<think>", {"<think>", "</think>"});
  EXPECT_EQ(constrained(chooses, schema, "<think>\nhm\n</think>\n\n12"), "(hm)12");
  EXPECT_EQ(constrained(chooses, schema, "12"), "12");
  EXPECT_EQ(constrained(chooses, schema, "<think>hm"), "unfinished");
  EXPECT_EQ(constrained(chooses, R"("grammar": "root ::= \" a\"")", "<think>hm</think>\n\n a"),
            "(hm) a");
  EXPECT_EQ(constrained(chooses, schema, "<think>hm</think>so"), "stopped after <think>hm</think>");
  EXPECT_EQ(constrained(chooses, schema + R"(, "reasoning_effort": "none")", "<think>"),
            "stopped after ");
  EXPECT_EQ(constrained(codec_with("", {}, "<think>\n"), schema, "hm</think>12"), "(hm)12");
  EXPECT_EQ(constrained(codec_with("<channel|>", {"<|channel>", "<channel|>"}), schema,
                        "<|channel>thought\nhm\n<channel|>12"),
            "(hm)12");
  EXPECT_EQ(constrained(codec_with("[THINK]"), R"("n": 1)", "[THINK]hm[/THINK]a [THINK]"),
            "(hm)a [THINK]");
  EXPECT_EQ(constrained(codec_with(""), R"("n": 1)", "<think>a</think>"), "<think>a</think>");
}

TEST(Thinking, IsClosedAtItsBudget) {
  const TextCodec codec = codec_with("<think>", {"<think>", "</think>"});
  const std::string budget = R"("thinking_budget_tokens": 3)";
  EXPECT_EQ(constrained(codec, budget, "<think>abc\n</think>\n\nSo"), "(abc)So");
  EXPECT_EQ(constrained(codec, budget, "<think>abcd"), "stopped after <think>abc");
}

TEST(Thinking, ACharacterThatTheBudgetCutsStaysInIt) {
  std::string all;
  AnswerStream stream([&](const GeneratedPiece& piece) { return !(all += piece.text).empty(); }, {},
                      false);
  stream.push(std::vector<AnswerPart>{{PartKind::thinking, "a\xE2"}, {PartKind::text, "b"}});
  stream.finish();
  EXPECT_EQ(all, "a\uFFFDb");
}

struct ConstrainedRun {
  std::string text;
  size_t passes = 0;
  GenerationReport report = {};
};

ConstrainedRun run_constrained(Instance& instance, GenerationRequest request) {
  ConstrainedRun run;
  request.on_piece = [&, wants_all = request.wants_all_logits](const GeneratedPiece& piece) {
    EXPECT_TRUE(!wants_all || !piece.logits.empty());
    run.text += piece.text;
    return true;
  };
  request.on_end = [&](const GenerationReport& report) { run.report = report; };
  Scheduler scheduler(instance);
  scheduler.submit(std::move(request));
  for (; scheduler.unfinished() != 0; ++run.passes) scheduler.step();
  EXPECT_FALSE(run.report.failure);
  return run;
}

TEST(ForcedText, IsFedAsABatchAndChangesNothing) {
  const TextCodec codec = codec_with("");
  const ConstraintState::Settings state = settings_for(
      R"("grammar": "root ::= ([ab]{3} \" and then comes a long fixed text; \"){5} [a-z]{9}")",
      codec);
  for (const char* config :
       {R"({"vocab_size": 100})", R"({"model_type": "lfm3", "vocab_size": 100, "sliding_window": 40,
                                       "layer_types": ["sliding_attention", "conv"]})"}) {
    const Json changes = Json::parse(config);
    const TemporaryFolder folder;
    write_random_model({small_spec(JsonField(changes).object())}, folder / "model.tbm");
    const LoadedModel model(open_source(folder / "model.tbm"), {}, {});
    Instance instance(model, {.context = 256, .threads = 1});
    GenerationRequest request{{1, 2, 3}, &codec, SIZE_MAX, {.temperature = 1, .seed = 4}};
    request.sampler.frequency_penalty = 0.1F;
    request.constraint = state;
    const ConstrainedRun batched = run_constrained(instance, request);
    EXPECT_EQ(batched.report.ending, Ending::stop);
    EXPECT_EQ(batched.report.forced_tokens, 5 * 35);
    EXPECT_EQ(batched.passes, 5 * 3 + 9);
    request.speculates = true;
    EXPECT_EQ(run_constrained(instance, request).text, batched.text);
    request.wants_all_logits = true;
    EXPECT_EQ(run_constrained(instance, request).text, batched.text);
    request.wants_all_logits = false;
    request.max_tokens = 10;
    const ConstrainedRun cut = run_constrained(instance, request);
    EXPECT_EQ(cut.text, batched.text.substr(0, 10));
    EXPECT_EQ(cut.report.ending, Ending::length);
  }
}

}  // namespace
}  // namespace lacuna
