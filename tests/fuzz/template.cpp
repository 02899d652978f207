#include "engine/chat/jinja/interpreter.h"
#include "tests/fuzz/fuzz.h"

void lacuna::fuzz(Bytes input) {
  using jinja::Value;
  const Value message =
      Value::mapping_of({{"role", Value::of("user")}, {"content", MarkedText("Hé <s>", true)}});
  jinja::render(jinja::parse_template(as_text(input)),
                {{"messages", Value::List{message, message}}, {"eos_token", Value::of("</s>")}},
                20'000);
}
