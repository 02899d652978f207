#include "tools/cli/forecast.h"

#include "formats/weights/encoding.h"
#include "tools/cli/terminal.h"

namespace lacuna {

std::string megabytes_text(uint64_t bytes) {
  return fixed(static_cast<double>(bytes) / 1e6, bytes < 10'000'000 ? 3 : 1) + " MB";
}

std::string describe_forecast(const Forecast& forecast, const ModelSpec& spec,
                              const InstanceOptions& options) {
  std::string text = concat(cell("tensor", 50), cell("shape", 14), cell("type", 8),
                            cell("pattern", 9), cell("layout", 9), "bytes\n");
  bool has_integers = false;
  for (const TensorSpec& tensor : tensor_specs(spec)) {
    const auto choice = forecast.plan.find(tensor.name);
    if (choice == forecast.plan.end()) continue;
    const Encoding encoding = choice->second.encoding;
    has_integers |= is_integer_projection(tensor, encoding);
    text += concat(cell(tensor.name, 50), cell(concat(tensor.rows, 'x', tensor.cols), 14),
                   cell(info(encoding.dtype).name, 8), cell(pattern_name(encoding.pattern), 9),
                   cell(layout_name(encoding.layout), 9),
                   section_sizes(encoding, tensor.rows, tensor.cols).total(), '\n');
  }
  Capacity capacity = wanted_capacity(spec, has_integers, options);
  // A model's own context would hide what usual prompts need.
  constexpr size_t kUsualContext = 4096;
  if (options.context == 0) capacity.context = std::min(capacity.context, kUsualContext);
  Backend backend({}, 1);
  const uint64_t to_run = forecast.file_bytes + memory_needed(spec, capacity, backend);
  return concat(text, '\n', cell("size of the file", 22), megabytes_text(forecast.file_bytes), " (",
                forecast.file_bytes, " bytes)\n", cell("memory to run it", 22),
                megabytes_text(to_run), " with a full context of ", capacity.context, '\n',
                cell("memory to convert it", 22), "about ", megabytes_text(forecast.working_bytes),
                ", beside the mapped source\n");
}

}  // namespace lacuna
