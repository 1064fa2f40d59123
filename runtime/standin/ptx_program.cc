#include "berth/runtime/standin/ptx_program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth::standin {
namespace {

absl::Status Unknown(std::string_view text) {
  return absl::InvalidArgumentError(absl::StrCat("cannot interpret '", text, "'"));
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separators) {
  return absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipWhitespace());
}

// The text between the first `open` and the next `close`.
std::string_view Between(std::string_view text, char open, char close) {
  text.remove_prefix(std::min(text.find(open), text.size() - 1) + 1);
  return text.substr(0, text.find(close));
}

// Of a type such as "u32". Zero for anything else.
uint32_t BytesOf(std::string_view type) {
  uint32_t bits = 0;
  return std::string_view("buf").contains(type[0]) && absl::SimpleAtoi(type.substr(1), &bits)
             ? bits / 8
             : 0;
}

float AsFloat(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

}  // namespace

absl::StatusOr<PtxProgram> PtxProgram::Parse(std::string_view module, std::string_view entry) {
  std::string code;
  for (std::string_view line : absl::StrSplit(module, '\n')) {
    absl::StrAppend(&code, line.substr(0, line.find("//")), " ");
  }
  const size_t start = code.find(absl::StrCat(".entry ", entry, "("));
  if (start == std::string::npos) return absl::NotFoundError(absl::StrCat("no entry ", entry));
  const std::string_view kernel = std::string_view(code).substr(start);

  PtxProgram program;
  for (std::string_view parameter : Split(Between(kernel, '(', ')'), ",")) {
    BERTH_RETURN_IF_ERROR(program.ParseParameter(parameter));
  }
  for (std::string_view statement : Split(Between(kernel, '{', '}'), ";")) {
    BERTH_RETURN_IF_ERROR(program.ParseStatement(statement));
  }
  for (Instruction& instruction : program.instructions_) {
    if (instruction.operation != Operation::kBranch) continue;
    if (!program.labels_.contains(instruction.label)) return Unknown(instruction.label);
    instruction.operands[0].constant = program.labels_[instruction.label];
  }
  return program;
}

// ".param .u64 name", or ".param .align 8 .b8 name[24]".
absl::Status PtxProgram::ParseParameter(std::string_view text) {
  const std::vector<std::string_view> words = Split(text, " .[]");
  size_t bytes = words.size() == 3 ? BytesOf(words[1]) : 0;
  size_t alignment = bytes;
  const bool array = words.size() == 6 && absl::SimpleAtoi(words[2], &alignment) &&
                     absl::SimpleAtoi(words[5], &bytes);
  if (bytes == 0) return Unknown(text);
  const size_t offset = RoundUp(parameter_bytes_, alignment);
  parameters_.emplace(words[array ? 4 : 2], offset);
  parameter_bytes_ = offset + bytes;
  return absl::OkStatus();
}

absl::StatusOr<PtxProgram::Operand> PtxProgram::ParseOperand(std::string_view text) {
  Operand operand;
  for (std::string_view term : Split(text, "[+]")) {
    uint64_t number = 0;
    if (const auto reg = registers_.find(term); reg != registers_.end()) {
      operand.reg = reg->second;
    } else if (const auto parameter = parameters_.find(term); parameter != parameters_.end()) {
      operand.constant += parameter->second;
    } else if (term.starts_with("0x") ? absl::SimpleHexAtoi(term, &number)
                                      : absl::SimpleAtoi(term, &number)) {
      operand.constant += number;
    } else {
      return Unknown(text);
    }
  }
  return operand;
}

absl::Status PtxProgram::ParseStatement(std::string_view text) {
  static constexpr std::pair<std::string_view, Operation> kOperations[] = {
      {"mov.u", Operation::kMove},
      {"cvt.u64.u32", Operation::kMove},
      {"add.u", Operation::kAdd},
      {"mad.wide.u32", Operation::kMultiplyAdd},
      {"fma.rn.f32", Operation::kFloatMultiplyAdd},
      {"and.b", Operation::kAnd},
      {"or.b", Operation::kOr},
      {"shl.b", Operation::kShiftLeft},
      {"shr.u", Operation::kShiftRight},
      {"setp.eq.u", Operation::kEqual},
      {"setp.ge.u", Operation::kAtLeast},
      {"ld.param.", Operation::kLoadParameter},
      {"ld.", Operation::kLoad},
      {"st.", Operation::kStore},
      {"bra", Operation::kBranch},
      {"ret", Operation::kReturn}};

  const std::vector<std::string_view> all_words = Split(text, " ,");
  std::span<const std::string_view> words = all_words;
  if (words[0] == ".reg") {
    for (std::string_view name : words.subspan(2)) registers_.emplace(name, registers_.size());
    return absl::OkStatus();
  }
  if (words[0].ends_with(':')) {
    labels_.emplace(words[0].substr(0, words[0].size() - 1), instructions_.size());
    words = words.subspan(1);
  }
  Instruction instruction;
  if (words[0].starts_with('@')) {
    BERTH_ASSIGN_OR_RETURN(const Operand guard, ParseOperand(words[0].substr(1)));
    instruction.guard = guard.reg;
    words = words.subspan(1);
  }
  const std::string_view opcode = words[0];
  const auto* known = std::ranges::find_if(
      kOperations, [&](const auto& entry) { return opcode.starts_with(entry.first); });
  if (known == std::end(kOperations) || words.size() > 5) return Unknown(text);
  instruction.operation = known->second;
  if (instruction.operation == Operation::kBranch) {
    instruction.label = words.back();
  } else if (instruction.operation != Operation::kReturn) {
    const bool widens = opcode.starts_with("cvt") || opcode.starts_with("mad.wide");
    instruction.bytes = widens ? 8 : BytesOf(Split(opcode, ".").back());
    if (instruction.bytes == 0) return Unknown(text);
    for (size_t index = 1; index < words.size(); ++index) {
      BERTH_ASSIGN_OR_RETURN(instruction.operands[index - 1], ParseOperand(words[index]));
    }
  }
  instructions_.push_back(std::move(instruction));
  return absl::OkStatus();
}

absl::Status PtxProgram::Run(Device& device, uint32_t blocks, uint32_t threads,
                             std::span<const std::byte> parameters) const {
  std::vector<uint64_t> registers(registers_.size());
  for (uint64_t thread = 0; thread < uint64_t{blocks} * threads; ++thread) {
    std::ranges::fill(registers, 0xdead'dead'dead'dead);
    std::ranges::copy(std::array<uint64_t, 4>{0, thread / threads, threads, thread % threads},
                      registers.begin());
    BERTH_RETURN_IF_ERROR(RunThread(device, registers, parameters));
  }
  return absl::OkStatus();
}

absl::Status PtxProgram::RunThread(Device& device, std::span<uint64_t> registers,
                                   std::span<const std::byte> parameters) const {
  for (size_t next = 0; next < instructions_.size();) {
    const Instruction& instruction = instructions_[next++];
    if (instruction.guard != 0 && registers[instruction.guard] == 0) continue;
    const auto value = [&](int index) {
      return registers[instruction.operands[index].reg] + instruction.operands[index].constant;
    };
    const uint64_t a = value(1);
    const uint64_t b = value(2);
    uint64_t result = 0;
    const auto bytes = std::as_writable_bytes(std::span(&result, 1)).first(instruction.bytes);
    const auto misaligned = [&](uint64_t address) { return address % bytes.size() != 0; };
    switch (instruction.operation) {
      case Operation::kMove:
        result = a;
        break;
      case Operation::kAdd:
        result = a + b;
        break;
      case Operation::kMultiplyAdd:
        result = a * b + value(3);
        break;
      case Operation::kFloatMultiplyAdd:
        result = std::bit_cast<uint32_t>(std::fma(AsFloat(a), AsFloat(b), AsFloat(value(3))));
        break;
      case Operation::kAnd:
        result = a & b;
        break;
      case Operation::kOr:
        result = a | b;
        break;
      case Operation::kShiftLeft:
        result = b < 64 ? a << b : 0;
        break;
      case Operation::kShiftRight:
        result = b < 64 ? a >> b : 0;
        break;
      case Operation::kEqual:
        result = a == b;
        break;
      case Operation::kAtLeast:
        result = a >= b;
        break;
      case Operation::kLoadParameter:
        if (misaligned(a) || a > parameters.size() - bytes.size()) {
          return absl::OutOfRangeError("a kernel reads outside its parameters");
        }
        std::memcpy(bytes.data(), &parameters[a], bytes.size());
        break;
      case Operation::kLoad:
        if (misaligned(a)) return absl::OutOfRangeError("a kernel loads from a misaligned address");
        BERTH_RETURN_IF_ERROR(device.Read(bytes, DeviceAddress{a}));
        break;
      case Operation::kStore:
        if (misaligned(value(0))) return absl::OutOfRangeError("a kernel makes a misaligned store");
        result = a;
        BERTH_RETURN_IF_ERROR(device.Write(DeviceAddress{value(0)}, bytes));
        continue;
      case Operation::kBranch:
        next = value(0);
        continue;
      case Operation::kReturn:
        return absl::OkStatus();
    }
    registers[instruction.operands[0].reg] = result & (~uint64_t{0} >> (64 - 8 * bytes.size()));
  }
  return absl::OkStatus();
}

}  // namespace berth::standin
