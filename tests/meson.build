if get_option('fuzzers') != 'none'
  foreach name : [
    'gbnf',
    'gguf_tokenizer',
    'model',
    'pattern',
    'safetensors',
    'schema',
    'sentencepiece',
    'template',
    'tokenizer',
  ]
    executable(
      'fuzz-' + name,
      'fuzz/entry.cpp',
      'fuzz' / name + '.cpp',
      dependencies: engine,
      link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif

executable('text-probe', 'outside/text_probe.cpp', dependencies: engine, build_by_default: false)

foreach release : ['f49ed42', '76c74a5']
  foreach name, header : {'its': 'release' / release, 'current': '../engine/include'}
    test(
      'program-of-@0@-with-@1@-header'.format(release, name),
      executable(
        'program-@0@-@1@'.format(release, name),
        'release' / release / 'program.c',
        include_directories: header,
        dependencies: lacuna_dep.partial_dependency(links: true, link_args: true),
        build_by_default: false,
      ),
      args: files('../tools/demo/demo.tbm'),
    )
  endforeach
endforeach

gtest = [
  dependency('gtest_main', include_type: 'system', required: get_option('tests'), disabler: true),
  dependency('gmock', include_type: 'system', required: get_option('tests'), disabler: true),
]
unit_tests = executable(
  'unit-tests',
  'engine/api/batcher_test.cpp',
  'engine/api/chat_test.cpp',
  'engine/api/embedding_test.cpp',
  'engine/api/form_test.cpp',
  'engine/api/gguf_test.cpp',
  'engine/api/pinning_test.cpp',
  'engine/api/runtime_test.cpp',
  'engine/api/session_test.cpp',
  'engine/cache/prompt_cache_test.cpp',
  'engine/cache/recurrent_test.cpp',
  'engine/cache/window_test.cpp',
  'engine/chat/template_test.cpp',
  'engine/compress/calibration_test.cpp',
  'engine/compress/convert_test.cpp',
  'engine/compress/quick_test.cpp',
  'engine/grammar/constraint_test.cpp',
  'engine/grammar/grammar_test.cpp',
  'engine/load/fingerprint_test.cpp',
  'engine/load/text_files_test.cpp',
  'engine/model/key_bases_test.cpp',
  'engine/model/reference_test.cpp',
  'engine/model/scales_test.cpp',
  'engine/model/screening_test.cpp',
  'engine/runtime/autotuner_test.cpp',
  'engine/runtime/matmul_test.cpp',
  'engine/runtime/sharing_test.cpp',
  'engine/runtime/thread_pool_test.cpp',
  'engine/schedule/capacity_test.cpp',
  'engine/schedule/paging_test.cpp',
  'engine/schedule/scheduler_test.cpp',
  'engine/tasks/draft_test.cpp',
  'engine/tasks/sampling_test.cpp',
  'engine/tokenizer/tokenizer_test.cpp',
  'formats/base/json_test.cpp',
  'formats/base/system_test.cpp',
  'formats/gguf/blocks_test.cpp',
  'formats/weights/half_test.cpp',
  'kernels/attention_test.cpp',
  'kernels/elementwise_test.cpp',
  'kernels/outside_test.cpp',
  'kernels/product_test.cpp',
  'kernels/recurrence_test.cpp',
  'kernels/sketch_test.cpp',
  'kernels/tiers_test.cpp',
  'release/stored_test.cpp',
  'support/support.cpp',
  cpp_args: [
    '-DLACUNA_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    is_windows ? '-Wa,-mbig-obj' : [],
    system_file == 'linux' ? '-DLACUNA_ASKS_LINUX' : [],
  ],
  dependencies: [compress, eigen, gtest],
  override_options: ['optimization=0'],
  build_by_default: false,
)
reports = meson.project_build_root() / 'meson-logs'
test('unit', unit_tests, args: '--gtest_output=xml:' + reports / 'unit.xml', timeout: 3600)

# The Python on the PATH may not be the one that the system's packages serve.
foreach name : ['python3', '/usr/bin/python3']
  python = import('python').find_installation(name, modules: ['numpy', 'pytest'], required: false)
  if python.found()
    break
  endif
endforeach
if python.found() and not meson.is_cross_build()
  has_xdist = run_command(python, '-c', 'import xdist', check: false).returncode() == 0
  test(
    'command-line',
    python,
    args: [
      ['-m', 'pytest', meson.current_source_dir() / 'cli'],
      ['--junitxml', reports / 'command-line.xml'],
      has_xdist ? ['--numprocesses', 'auto'] : [],
    ],
    env: {'LACUNA': program.full_path(), 'PYTHONDONTWRITEBYTECODE': '1'},
    depends: [program, python_package],
    suite: 'program',
    timeout: 3600,
  )
endif
