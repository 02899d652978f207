library_sources += files(
  'capacity.cpp',
  'instance.cpp',
  'page_budget.cpp',
  'scheduler.cpp',
)
