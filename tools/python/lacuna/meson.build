# pip installs this folder. In any other build it is assembled in place, for the tests.
python_sources = [
  '__init__.py',
  '__main__.py',
  '_answer.py',
  '_batcher.py',
  '_library.py',
  '_model.py',
  '_program.py',
  '_runtime.py',
  '_sampling.py',
  'py.typed',
]
python_package = shared_library(
  'lacuna-python',
  'binding.cpp',
  include_directories: root,
  link_whole: library,
  dependencies: [linked, lacuna_dep.partial_dependency(includes: true)],
  kwargs: only_c_api,
  name_suffix: 'so',
  build_by_default: false,
  install: get_option('python'),
  install_dir: python_folder,
)
if get_option('python')
  install_data(python_sources, install_dir: python_folder)
else
  python_package = [
    python_package,
    custom_target(input: program, output: 'lacuna', command: ['cp', '-f', '@INPUT@', '@OUTPUT@']),
  ]
  foreach name : python_sources
    python_package += import('fs').copyfile(name)
  endforeach
  alias_target('python-package', python_package)
endif
