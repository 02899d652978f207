library_sources += files(
  'archive.cpp',
  'bitmask_tensors.cpp',
  'blob_header.cpp',
  'codec.cpp',
  'encoding.cpp',
  'error.cpp',
  'file_kind.cpp',
  'json.cpp',
  'json_field.cpp',
  'mapped_file.cpp',
  'output_file.cpp',
  'pages.cpp',
  'safetensors.cpp',
  'tbm_reader.cpp',
  'tbm_writer.cpp',
  'text_file.cpp',
  'tiled.cpp',
  'utf8.cpp',
)

use_linux = host_machine.system() == 'linux' and not get_option('posix_only')
library_sources += files(use_linux ? 'os_linux.cpp' : 'os_posix.cpp')
