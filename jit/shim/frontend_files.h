// A file system that asks the Rust side for every file, so that it can note what a build depends on.

#pragma once

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/VirtualFileSystem.h>

namespace cruller {

struct Bytes {
  const char *data;
  size_t size;
  operator llvm::StringRef() const { return {data, size}; }
};

struct HostFile {
  Bytes contents; // Valid until the next read.
  uint64_t identity;
};

using ReadFile = bool (*)(void *host, Bytes path, HostFile *file);

class HostFiles final : public llvm::vfs::FileSystem {
public:
  HostFiles(void *host, ReadFile read_file) : host(host), read_file(read_file) {}

  // Clang opens files, and asks only about folders. It would drop an include folder that is missing
  // today, and we would never learn which paths in it could change the build. So all folders exist.
  llvm::ErrorOr<llvm::vfs::Status> status(const llvm::Twine &path) override {
    return describe(path, {FOLDERS, llvm::hash_value(path.str())}, 0, llvm::sys::fs::file_type::directory_file);
  }

  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine &twine) override {
    std::string path = twine.str();
    HostFile file{};
    if (!read_file(host, {path.data(), path.size()}, &file))
      return std::make_error_code(std::errc::no_such_file_or_directory);
    auto status = describe(path, {FILES, file.identity}, file.contents.size, llvm::sys::fs::file_type::regular_file);
    return std::make_unique<OpenFile>(status, llvm::StringRef(file.contents).str());
  }

  llvm::vfs::directory_iterator dir_begin(const llvm::Twine &, std::error_code &) override { return {}; }
  // Relative paths reach the host as they are.
  llvm::ErrorOr<std::string> getCurrentWorkingDirectory() const override { return std::string(); }
  std::error_code setCurrentWorkingDirectory(const llvm::Twine &) override { return {}; }

private:
  enum Device : uint64_t { FOLDERS, FILES };

  struct OpenFile final : llvm::vfs::File {
    llvm::vfs::Status description;
    std::string contents;

    OpenFile(llvm::vfs::Status description, std::string contents)
        : description(std::move(description)), contents(std::move(contents)) {}
    llvm::ErrorOr<llvm::vfs::Status> status() override { return description; }
    llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> getBuffer(const llvm::Twine &name, int64_t, bool, bool) override {
      return llvm::MemoryBuffer::getMemBufferCopy(contents, name);
    }
    std::error_code close() override { return {}; }
  };

  static llvm::vfs::Status describe(const llvm::Twine &path, llvm::sys::fs::UniqueID id, uint64_t size,
                                    llvm::sys::fs::file_type type) {
    return {path, id, {}, 0, 0, size, type, llvm::sys::fs::all_read};
  }

  void *host;
  ReadFile read_file;
};

} // namespace cruller
