// NVRTC's interface over the host's compiler. A "CUBIN" is a length and then a shared library.

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

struct Program { std::string source, name, log, image; };

static std::string contents(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// asm("cvt ..." : "=h"(to) : "f"(from)); becomes convert(to, from);
static std::string without_assembly(std::string source) {
  for (size_t at; (at = source.find("asm(\"cvt")) != std::string::npos;) {
    const size_t to = source.find("\"(", at) + 2, from = source.find("\"(", to) + 2;
    const auto name = [&](size_t start) { return source.substr(start, source.find(')', start) - start); };
    source.replace(at, source.find('\n', at) - at, "convert(" + name(to) + ", " + name(from) + ");");
  }
  return source;
}

extern "C" {
int nvrtcVersion(int* major, int* minor) { return *major = MAJOR, *minor = 999, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* archs) { return *archs = MAJOR == 12 ? 70 : 75, 0; }
int nvrtcCreateProgram(Program** made, const char* source) { return *made = new Program{source}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcAddNameExpression(Program* program, const char* name) { return program->name = name, 0; }
int nvrtcGetLoweredName(Program*, const char*, const char** symbol) { return *symbol = "emulated_run", 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size(), 0; }
int nvrtcGetProgramLog(Program* program, char* to) { return program->log.copy(to, -1), 0; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size(), 0; }
int nvrtcGetCUBIN(Program* program, char* to) { return program->image.copy(to, -1), 0; }
int nvrtcGetPTXSize(Program* program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Program* program, char* to) { return nvrtcGetCUBIN(program, to); }

int nvrtcCompileProgram(Program* program) {
  std::string folder = std::filesystem::temp_directory_path() / "ndrs-XXXXXX";
  if (!mkdtemp(folder.data())) return 1;
  std::ofstream(folder + "/k.cpp") << without_assembly(program->source)
      << "\nextern \"C\" void emulated_run(void** args) { call(" << program->name << ", args); }"
      << "\nextern \"C\" const int* emulated_sizes() { return sizes(" << program->name << "); }\n";
  const std::string command = "cd " + folder + " && c++ -std=c++17 -fno-threadsafe-statics -w -pipe -shared -fPIC -fno-gnu-unique -ffp-contract=off "
      "-fno-exceptions -fsanitize=alignment,signed-integer-overflow,integer-divide-by-zero,bounds "
      "-fsanitize-undefined-trap-on-error -nostdlib -Wl,-Bsymbolic -include " HERE "/device.h k.cpp -o k.so -lgcc 2> log";
  const int status = system(command.c_str());
  const std::string library = contents(folder + "/k.so");
  const size_t size = library.size();
  program->image = std::string((const char*)&size, sizeof size) + library;
  program->log = contents(folder + "/log");
  std::filesystem::remove_all(folder);
  return status == 0 ? 0 : 6;
}
}
