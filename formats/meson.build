library_sources += files(
  'archive.cpp',
  'safetensors/bitmask_tensors.cpp',
  'tbm/blob_header.cpp',
  'weights/codec.cpp',
  'weights/encoding.cpp',
  'base/error.cpp',
  'base/file_kind.cpp',
  'base/json.cpp',
  'base/json_field.cpp',
  'base/mapped_file.cpp',
  'base/output_file.cpp',
  'base/pages.cpp',
  'safetensors/reader.cpp',
  'tbm/reader.cpp',
  'tbm/writer.cpp',
  'base/text_file.cpp',
  'weights/tiled.cpp',
  'base/utf8.cpp',
)

use_linux = host_machine.system() == 'linux' and not get_option('posix_only')
library_sources += files(use_linux ? 'base/os_linux.cpp' : 'base/os_posix.cpp')
