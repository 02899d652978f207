page_files = [
  'answer.js',
  'api.js',
  'chat.js',
  'clipboard.js',
  'composer.js',
  'controls.js',
  'conversation.js',
  'index.html',
  'inline.js',
  'list.js',
  'log.js',
  'markdown.js',
  'models.js',
  'problem.js',
  'scroll.js',
  'settings.js',
  'store.js',
  'style.css',
  'tab.js',
  'tree.js',
  'turn.js',
]

# Meson configures again when a file that it has read changes.
page_entries = []
foreach name : page_files
  page_entries += '{"/' + name + '", R"page(' + import('fs').read(name) + ')page"}'
endforeach
configure_file(
  input: 'files.h.in',
  output: 'files.h',
  configuration: {'FILES': ',\n'.join(page_entries)},
)
