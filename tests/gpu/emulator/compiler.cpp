// Stands in front of NVRTC. Each kernel goes through the real one, where a warning is an error,
// and then through the host's compiler with sanitizers, which gives what the emulated driver loads.
#include <dlfcn.h>
#include <nvrtc.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace fs = std::filesystem;

// NOLINTNEXTLINE(bugprone-reserved-identifier): NVRTC's name.
struct _nvrtcProgram {
  nvrtcProgram real = nullptr;
  fs::path folder;
  std::string log;
  std::string image;
};

namespace {

#define REAL(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen(FUSEPRIM_NVRTC, RTLD_NOW), #function))

std::string read_file(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

size_t hash_of_headers() {
  size_t sum = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(FUSEPRIM_EMULATOR_SOURCES)) {
    const fs::path& file = entry.path();
    if (file.extension() == ".cuh" || file.extension() == ".hpp")
      sum += std::hash<std::string>{}(read_file(file));
  }
  return sum;
}

bool only_compiles() { return std::getenv("FUSEPRIM_EMULATED_COMPILE_ONLY") != nullptr; }

bool compile_for_device(_nvrtcProgram& program, std::vector<const char*> flags) {
  if (only_compiles()) flags.push_back("--ptxas-options=--warn-on-spills");
  const nvrtcResult result =
      REAL(nvrtcCompileProgram)(program.real, static_cast<int>(flags.size()), flags.data());
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(program.real, &size);
  program.log.resize(size);
  REAL(nvrtcGetProgramLog)(program.real, program.log.data());
  const auto mentions = [&](const char* words) { return program.log.find(words) != std::string::npos; };
  return result == NVRTC_SUCCESS && !mentions("warning") && !mentions("Performance Loss");
}

bool compile_for_host(_nvrtcProgram& program) {
  if (only_compiles()) {
    program.image.assign(sizeof(ssize_t), 0);
    return true;
  }
  // Fibers' stacks are unknown to the address sanitizer, which the tests preload.
  const bool checks_addresses = dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
  const std::string command = "cd '" + program.folder.native() +
                              "' && '" FUSEPRIM_HOST_COMPILER
                              "' -std=c++20 -shared -fPIC -w -fno-gnu-unique "
                              "-fno-strict-aliasing -fsanitize=undefined -fno-sanitize-recover=all " +
                              (checks_addresses ? "-fsanitize=address --param=asan-stack=0 " : "") +
                              "-I. -I'" FUSEPRIM_EMULATOR_SOURCES
                              "' -include builtins.cuh kernel.cpp '" FUSEPRIM_EMULATOR_LIBRARY
                              "' -o kernel.so 2>log";
  // NOLINTNEXTLINE(bugprone-command-processor): every part is the build's own.
  const int status = std::system(("unset LD_PRELOAD; " + command).c_str());
  program.log = read_file(program.folder / "log");
  const std::string library = read_file(program.folder / "kernel.so");
  const ssize_t size = std::ssize(library);
  program.image.assign(reinterpret_cast<const char*>(&size), sizeof size).append(library);
  return status == 0;
}

}  // namespace

// No real version, so that a kernel cache cannot take these images for cubins, or for those of other twins.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  static const size_t twins = hash_of_headers();
  *major = 0;
  *minor = static_cast<int>(twins % 1'000'000);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* names) {
  if (const char* listing = std::getenv("FUSEPRIM_EMULATED_SOURCES")) {
    std::ofstream(fs::path(listing) / std::to_string(std::hash<std::string_view>{}(source))) << source;
    *program = new _nvrtcProgram{.image = std::string(sizeof(ssize_t), 0)};
    return NVRTC_SUCCESS;
  }
  std::string folder = fs::temp_directory_path() / "fuseprim-kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
  *program = new _nvrtcProgram{.folder = folder};
  for (int index = 0; index < count; ++index) {
    // A header of inline PTX has a twin of the same path here, in plain C++.
    if (fs::exists(fs::path(FUSEPRIM_EMULATOR_SOURCES) / names[index])) continue;
    const fs::path file = fs::path(folder) / names[index];
    fs::create_directories(file.parent_path());
    std::ofstream(file) << headers[index];
  }
  std::ofstream(fs::path(folder) / "kernel.cpp") << source << "EMULATOR_ENTRY\n";
  return REAL(nvrtcCreateProgram)(&(*program)->real, source, name, count, headers, names);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* flags) {
  if (program->real == nullptr) return NVRTC_SUCCESS;
  const bool compiled = compile_for_device(*program, {flags, flags + count}) && compile_for_host(*program);
  return compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  if ((*program)->real != nullptr) {
    REAL(nvrtcDestroyProgram)(&(*program)->real);
    fs::remove_all((*program)->folder);
  }
  delete *program;
  return NVRTC_SUCCESS;
}

#define GETTERS(Name, member)                                            \
  nvrtcResult nvrtcGet##Name##Size(nvrtcProgram program, size_t* size) { \
    *size = program->member.size();                                      \
    return NVRTC_SUCCESS;                                                \
  }                                                                      \
  nvrtcResult nvrtcGet##Name(nvrtcProgram program, char* bytes) {        \
    program->member.copy(bytes, program->member.size());                 \
    return NVRTC_SUCCESS;                                                \
  }

GETTERS(ProgramLog, log)
GETTERS(CUBIN, image)
GETTERS(PTX, image)
