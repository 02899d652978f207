#include "formats/base/folder_lock.h"

#include <cerrno>
#include <thread>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {

FolderLock::FolderLock(std::filesystem::path folder, Parents parents, const Warn& note)
    : folder_(std::move(folder)), parents_(parents) {
  // The last holder may have removed the file and its folder, and then the lock binds nobody.
  for (int vanished = 0;;) {
    file_ = Descriptor();
    std::error_code error;
    parents == Parents::own ? std::filesystem::create_directories(folder_, error)
                            : std::filesystem::create_directory(folder_, error);
    file_ = os::open_file(folder_ / kFile, os::Access::lock);
    if (!file_.is_open()) {
      const int code = error ? error.value() : errno;
      // Windows denies access to a removed file until all who waited for it have closed it.
      if ((code == ENOENT || code == EACCES) && ++vanished < 8) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        continue;
      }
      fail(ErrorKind::io, "cannot write to ", folder_.string(), ": ", system_message(code));
    }
    if (!os::lock_file(file_, false)) {
      note(concat("Waiting for another process that works on ", folder_.string()));
      os::lock_file(file_, true);
    }
    const std::optional<os::FileStatus> status = os::status_of(file_);
    if (!status || status->links != 0) return;
  }
}

FolderLock::~FolderLock() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename() != kFile) return;
  }
  os::remove_file(folder_ / kFile);
  file_ = Descriptor();  // Until then, Windows keeps the name.
  // Only an empty folder can be removed, but any link could.
  for (const std::filesystem::path& folder : {folder_, folder_.parent_path()}) {
    if (os::is_link(folder) || !std::filesystem::remove(folder, error)) return;
    if (parents_ == Parents::foreign) return;
  }
}

}  // namespace lacuna
